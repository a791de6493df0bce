import { setTimeout as sleep } from 'node:timers/promises';
import type { PluginContext } from 'warrenmq';
import type { PostgresStorage } from '../storage-postgres/index.js';
import { Holding } from './forwarding/holding.js';
import type { Epochs, Routes } from './forwarding/routes.js';
import type { Link } from './link/link.js';
import type { Mesh } from './link/mesh.js';
import type { Membership } from './membership/membership.js';

/** How long consumers get to settle what they have, before their queue moves. */
const GRACE = 2000;
const GRACE_POLL = 20;

/** Opens and closes logs on this node, and tells the others where to forward. */
export class Holdings {
  constructor(
    private readonly ctx: PluginContext,
    private readonly fences: PostgresStorage['fences'],
    private readonly membership: Membership,
    private readonly routes: Routes,
    private readonly mesh: Mesh,
  ) {}

  get logs(): string[] {
    return [...this.routes.holdings.keys()];
  }

  /** Whether a log that this node has opened is no longer its own. */
  isLost(log: string): boolean {
    const { lost, holder } = this.fences.get(log)!;
    return lost || this.membership.expelled || holder !== this.membership.id;
  }

  async open(log: string): Promise<void> {
    const { routes, ctx } = this;
    try {
      await routes.member.openLog(log);
      if (this.isLost(log)) throw new Error(`'${log}' was taken over while it was being opened`);
    } catch (error) {
      await routes.member.closeLog(log).catch(() => {});
      throw error;
    }
    const holding = new Holding(ctx.node.name, routes.member, routes.lease);
    routes.holdings.set(log, holding);
    routes.set(holding, this.epochsOf([log]));
    for (const link of this.mesh.all) void this.announce(link);
    ctx.log.debug({ log }, 'the log is served here');
  }

  /** Closes a log once all that is on its way to it has arrived, so that no message is refused. */
  async handOver(log: string): Promise<void> {
    const holding = this.routes.holdings.get(log);
    if (!holding) return;
    holding.state = 'leaving';
    this.routes.set(holding, {});
    await Promise.all(this.mesh.all.map((link) => this.announce(link)));
    for (let left = GRACE; left > 0 && holding.unsettled > 0; left -= GRACE_POLL) {
      await sleep(GRACE_POLL);
    }
    await this.close(log);
  }

  async close(log: string): Promise<void> {
    const { routes } = this;
    const holding = routes.holdings.get(log);
    if (!holding) return;
    holding.state = 'closed';
    routes.holdings.delete(log);
    routes.set(holding, {});
    for (const link of this.mesh.all) void this.announce(link);
    // If its last write fails, the next holder delivers some messages again, and loses none.
    await routes.member.closeLog(log).catch(() => {});
  }

  /** Resolves once the other node forwards accordingly, or cannot be reached. */
  async announce(link: Link): Promise<void> {
    const served = this.logs.filter((log) => this.routes.holdings.get(log)!.state === 'serving');
    await link.call('serving', this.epochsOf(served)).catch(() => {});
  }

  private epochsOf(logs: readonly string[]): Epochs {
    return Object.fromEntries(logs.map((log) => [log, this.fences.get(log)!.epoch]));
  }
}
