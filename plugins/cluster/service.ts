import { BrokerError, type Member, type PluginContext } from 'warrenmq';
import type { Mesh } from './link/mesh.js';
import type { Tunnels } from './link/tunnels.js';
import { NO_LEASE } from './membership/lease.js';
import type { Membership } from './membership/membership.js';
import { mustStandAside, type Node } from './membership/status.js';

const TICKS_TO_STAND_ASIDE = 3;

/** Decides whether this node serves clients, and sends them away when it does not. */
export class Service {
  private ticksCutOff = 0;
  /** The alarms of other nodes for which publishers wait here too. */
  private readonly echoes = new Map<string, () => void>();

  constructor(
    private readonly ctx: PluginContext,
    private readonly member: Member,
    private readonly membership: Membership,
    private readonly mesh: Mesh,
    private readonly tunnels: Tunnels,
  ) {}

  /** Why a new client is refused. */
  get refusal(): BrokerError | undefined {
    const { status, lease } = this.membership;
    const forced = (reason: string): BrokerError => new BrokerError('connection-forced', reason);
    if (status.drained) return forced('this node is drained for maintenance; use another node');
    if (status.isolated) return forced('this node is cut off from its cluster; use another node');
    return lease.valid ? undefined : forced(NO_LEASE.message);
  }

  review(members: readonly Node[]): void {
    const { membership, mesh } = this;
    const { status, lease } = membership;
    status.unreachable = mesh.unreachable;
    this.ticksCutOff = mustStandAside(membership.id, members) ? this.ticksCutOff + 1 : 0;
    const isolated = this.ticksCutOff >= TICKS_TO_STAND_ASIDE;
    if (isolated && !status.isolated) {
      this.ctx.log.warn('this node cannot reach others, and stands aside until it can');
    }
    status.isolated = isolated;
    // While no node can reach the database, the links stay up and the clients may as well wait.
    const leftBehind = !lease.valid && mesh.others.length > 0 && mesh.all.length === 0;
    if (status.drained || isolated || leftBehind) void this.dismissClients();
    this.echoAlarms();
  }

  async dismissClients(): Promise<void> {
    const { refusal } = this;
    if (!refusal) return;
    this.tunnels.close();
    await Promise.all([...this.ctx.connections].map((connection) => connection.close(refusal)));
  }

  /** As in RabbitMQ, an alarm on one node blocks the publishers of all. */
  private echoAlarms(): void {
    const { ctx, member, echoes } = this;
    const raised = this.mesh.others.flatMap(({ name, status }) =>
      status.alarms.map((alarm) => `${alarm} on node '${name}'`),
    );
    for (const [alarm, clear] of echoes)
      if (!raised.includes(alarm) && echoes.delete(alarm)) clear();
    for (const alarm of raised)
      if (!echoes.has(alarm)) echoes.set(alarm, member.holdPublishers(alarm));
    this.membership.status.alarms = ctx.alarms();
  }
}
