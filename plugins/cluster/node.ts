import type { Member, PluginContext } from 'warrenmq';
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
import type { Status } from './membership/status.js';
import { LEASES_OF_PATIENCE, type Options } from './options.js';
import { Service } from './service.js';
import { Steward } from './steward.js';
import { Upkeep } from './upkeep.js';

/** The parts that make this node a member of its cluster, and what each hears of the others. */
export class ClusterNode {
  readonly membership: Membership;
  readonly replica: Replica;
  readonly routes: Routes;
  readonly mesh: Mesh;
  readonly tunnels: Tunnels;
  readonly service: Service;
  readonly conditions: Conditions;
  readonly holdings: Holdings;
  readonly steward: Steward;
  readonly upkeep: Upkeep;

  constructor(
    readonly ctx: PluginContext,
    readonly options: Options,
    readonly storage: PostgresStorage<Status>,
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
    this.service = new Service(ctx, member, membership, this.mesh, this.tunnels);
    this.holdings = new Holdings(ctx, storage.fences, membership, this.routes, this.mesh);
    this.steward = new Steward(storage, member, membership, replica, this.holdings, this.mesh);
    this.upkeep = new Upkeep(this);
  }

  private replicaChanged(): void {
    this.mesh.update();
    this.conditions.check();
  }

  private linked(link: Link): void {
    const { ctx, member, upkeep } = this;
    const answers = {
      look: () => upkeep.routines.watch.hurry(),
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
