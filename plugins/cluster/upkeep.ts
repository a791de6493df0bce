import { isPinned, pinnedLog } from './membership/shares.js';
import type { Status } from './membership/status.js';
import type { ClusterNode } from './node.js';
import { Routine } from './routine.js';

/** What a node does again and again to stay a member, and to become one again. */
export class Upkeep {
  readonly routines: Record<'renew' | 'watch' | 'tend' | 'tick', Routine>;

  constructor(private readonly node: ClusterNode) {
    const { log } = node.ctx;
    this.routines = {
      renew: new Routine('renew its lease', log, () => this.renew()),
      watch: new Routine('follow the cluster', log, () => this.watch()),
      tend: new Routine('take or give up logs', log, () => this.tend()),
      tick: new Routine('look after its links', log, () => this.tick()),
    };
  }

  /** Changes this node's status, and lets all nodes act on it at once. */
  async become(change: Partial<Status>): Promise<void> {
    const { membership, replica, mesh } = this.node;
    Object.assign(membership.status, change);
    await this.renew();
    await replica.refresh();
    this.routines.tend.hurry();
    void mesh.alert();
  }

  private async renew(): Promise<void> {
    const { membership, replica } = this.node;
    if (!replica.diverged) await membership.renew(replica.applied);
  }

  private async watch(): Promise<void> {
    const { membership, replica } = this.node;
    await replica.refresh(membership.expelled);
    if (await membership.judge(replica.members)) await replica.refresh();
    if (membership.expelled && membership.status.phase === 'running') await this.rejoin();
    this.routines.tend.hurry();
  }

  private tend(): Promise<void> {
    const { steward, conditions } = this.node;
    return steward.work().finally(() => conditions.check());
  }

  private tick(): void {
    const { mesh, routes, service, replica, conditions } = this.node;
    mesh.tick();
    routes.tick();
    service.review(replica.members);
    conditions.check();
  }

  private async rejoin(): Promise<void> {
    const { ctx, storage, member, membership, replica, holdings, mesh, service } = this.node;
    mesh.dropAll('this node has been taken over from');
    void service.dismissClients();
    for (const log of holdings.logs.filter(isPinned)) member.abandon(log).catch(() => {});
    await Promise.all(holdings.logs.map((log) => holdings.close(log)));
    await membership.rejoin(async () => {
      await replica.refresh(true);
      await storage.roster.provide([pinnedLog(membership.id!)], membership.id);
    });
    await this.become({});
    ctx.log.info('the node has joined the cluster again');
  }
}
