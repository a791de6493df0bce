import { hostname } from 'node:os';
import { BrokerError, type Member, type PluginContext, type SharedCatalog } from 'warrenmq';
import type { PostgresStorage } from '../storage-postgres/index.js';
import { Conditions } from './conditions.js';
import { Forwarder } from './forwarding/forwarder.js';
import { Routes } from './forwarding/routes.js';
import { Holdings } from './holdings.js';
import type { Link } from './link/link.js';
import { Mesh } from './link/mesh.js';
import { Tunnels } from './link/tunnels.js';
import { Membership } from './membership/membership.js';
import { Replica } from './membership/replica.js';
import { isPinned, pinnedLog, shardName } from './membership/shares.js';
import { type Status, takesLogs } from './membership/status.js';
import { LEASES_OF_PATIENCE, type Options, TICKS_PER_LEASE } from './options.js';
import { Routine } from './routine.js';
import { Service } from './service.js';
import { Steward } from './steward.js';

/** This node as a member of its cluster: the parts, and their life from joining to leaving. */
export class ClusterNode {
  readonly membership: Membership;
  readonly replica: Replica;
  readonly routes: Routes;
  readonly mesh: Mesh;
  readonly tunnels: Tunnels;
  readonly service: Service;
  readonly conditions: Conditions;
  private readonly holdings: Holdings;
  private readonly steward: Steward;
  private readonly routines: Record<'renew' | 'watch' | 'tend' | 'tick', Routine>;

  constructor(
    private readonly ctx: PluginContext,
    private readonly options: Options,
    private readonly storage: PostgresStorage<Status>,
    readonly member: Member,
  ) {
    const patience = options.lease * LEASES_OF_PATIENCE;
    const check = (): void => this.conditions.check();
    const membership = new Membership(ctx, storage.roster, options.lease);
    const replica = new Replica(storage, member, () => this.replicaChanged());
    const events = { linked: (link: Link) => this.linked(link), heard: check };
    this.membership = membership;
    this.replica = replica;
    this.conditions = new Conditions(patience);
    this.routes = new Routes(member, membership.lease, patience, check);
    this.mesh = new Mesh(ctx, options, membership, replica, events);
    this.tunnels = new Tunnels(ctx, options);
    this.service = new Service(ctx, membership, this.mesh, this.tunnels);
    this.holdings = new Holdings(ctx, storage.fences, membership, this.routes, this.mesh);
    this.steward = new Steward(storage, member, membership, replica, this.holdings, this.mesh);
    this.routines = {
      renew: new Routine('renew its lease', ctx.log, () => this.renew()),
      watch: new Routine('follow the cluster', ctx.log, () => this.watch()),
      tend: new Routine('take or give up logs', ctx.log, () => this.steward.work().finally(check)),
      tick: new Routine('look after its links', ctx.log, () => this.tick()),
    };
  }

  async join(): Promise<SharedCatalog> {
    const { membership, replica, member, routines } = this;
    const interval = this.options.lease / TICKS_PER_LEASE;
    const alone = await membership.join();
    routines.renew.start(interval);
    const shards = Array.from({ length: this.options.shards }, (_, index) => shardName(index));
    await this.storage.roster.provide([member.mainLog, ...shards]);
    return {
      load: () => replica.load(),
      follow: async () => {
        await replica.follow();
        await this.holdings.open(pinnedLog(membership.id!));
        for (const routine of [routines.watch, routines.tick, routines.tend])
          routine.start(interval);
        if (alone) await member.abandonAll();
      },
      commit: (changes) => replica.commit(changes),
      settled: () => this.settled(),
    };
  }

  /** Resolves once the node has its share of the logs, or has waited long enough for it. */
  async start(): Promise<void> {
    const { advertise } = this.options;
    const bound = this.ctx.host.addresses().find(({ name }) => name.split('/')[0] === 'cluster')!;
    const host = ['0.0.0.0', '::'].includes(bound.host) ? hostname() : bound.host;
    const address = { host: advertise.host ?? host, port: advertise.port ?? bound.port };
    await this.meetOthers();
    // Without a name of its own, the cluster would go by that of whichever node is asked.
    const { globalParameters } = this.ctx.operations;
    if (!globalParameters.list().some(({ name }) => name === 'cluster_name')) {
      await globalParameters.set('cluster_name', this.ctx.node.name);
    }
    await this.become({ phase: 'running', address });
    await this.balanced().catch(({ message }) => this.ctx.log.warn(message));
  }

  async stop(): Promise<void> {
    if (this.membership.status.phase !== 'running') return;
    this.tunnels.close();
    await this.become({ phase: 'stopping' }).catch(() => {});
    const handedOver = (): boolean => this.steward.content || !this.membership.lease.valid;
    await this.conditions.until(handedOver, '').catch(() => {});
    await this.routines.tend.stop();
  }

  async leave(): Promise<void> {
    this.conditions.close();
    this.replica.close();
    await Promise.all(Object.values(this.routines).map((routine) => routine.stop()));
    await this.membership.leave().catch(({ message }) => {
      this.ctx.log.warn(`the other nodes will only notice when its lease ends: ${message}`);
    });
    await Promise.allSettled(this.mesh.all.map((link) => link.call('look')));
    this.mesh.close();
  }

  /** Changes this node's status, and lets all nodes act on it at once. */
  async become(change: Partial<Status>): Promise<void> {
    Object.assign(this.membership.status, change);
    await this.renew();
    await this.replica.refresh();
    this.routines.tend.hurry();
    for (const link of this.mesh.all) link.call('look').catch(() => {});
  }

  /** Resolves once this node has its share, and every log is served. */
  balanced(): Promise<void> {
    const { replica, routes, steward, membership } = this;
    const served = (log: string): boolean => isPinned(log) || routes.placeOf(log) !== undefined;
    const holds = (): boolean =>
      steward.content &&
      (!takesLogs(membership.status) || steward.hasShare) &&
      Object.keys(replica.holders).every(served);
    return this.conditions.until(holds, 'some queues are not yet served by their share of nodes');
  }

  /** A node with the wrong secret must stop before it has taken any log. */
  private async meetOthers(): Promise<void> {
    const { mesh } = this;
    const tried = (): boolean =>
      mesh.others.every((one) => !one.status.address || mesh.to(one) || mesh.troubleWith(one));
    await this.conditions.until(tried, 'the other nodes do not answer');
    const troubles = mesh.others.map((one) => mesh.troubleWith(one));
    const refusal = troubles.find((trouble) => trouble?.code === 'access-refused');
    if (refusal) throw new BrokerError('invalid-config', refusal.message);
  }

  private settled(): Promise<void> {
    const { mesh, replica } = this;
    const { version } = replica;
    const everywhere = (): boolean =>
      replica.applied >= version &&
      mesh.others.every((one) => Math.max(one.applied, mesh.to(one)?.applied ?? 0) >= version);
    return this.conditions.until(everywhere, 'not every node has applied it yet');
  }

  private async renew(): Promise<void> {
    if (!this.replica.diverged) await this.membership.renew(this.replica.applied);
  }

  private async watch(): Promise<void> {
    const { membership, replica, routines } = this;
    await replica.refresh(membership.expelled);
    if (await membership.judge(replica.members)) await replica.refresh();
    if (membership.expelled && membership.status.phase === 'running') await this.rejoin();
    routines.tend.hurry();
  }

  private async rejoin(): Promise<void> {
    const { membership, holdings, member } = this;
    this.mesh.dropAll('this node has been taken over from');
    void this.service.dismissClients();
    for (const log of holdings.logs.filter(isPinned)) member.abandon(log).catch(() => {});
    await Promise.all(holdings.logs.map((log) => holdings.close(log)));
    await membership.rejoin(async () => {
      await this.replica.refresh(true);
      await this.storage.roster.provide([pinnedLog(membership.id!)], membership.id);
    });
    await this.become({});
    this.ctx.log.info('the node has joined the cluster again');
  }

  private tick(): void {
    this.mesh.tick();
    this.routes.tick();
    this.service.review(this.replica.members);
    this.conditions.check();
  }

  private replicaChanged(): void {
    this.mesh.update();
    this.conditions.check();
  }

  private linked(link: Link): void {
    const { ctx, member, routines } = this;
    const answers = {
      look: () => routines.watch.hurry(),
      plugin: (asked: { question: string; input: unknown }) =>
        member.answer(asked.question, asked.input),
    };
    link.user = new Forwarder(link, this.routes, answers, ({ message }) => {
      ctx.log.info(message);
      this.tunnels.close(link.node.id);
    });
    ctx.log.info(`linked to node '${link.node.name}'`);
    void this.holdings.announce(link);
  }
}
