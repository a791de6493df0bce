import type { Member } from 'warrenmq';
import type { PostgresStorage } from '../storage-postgres/index.js';
import type { Holdings } from './holdings.js';
import type { Mesh } from './link/mesh.js';
import type { Membership } from './membership/membership.js';
import type { Replica } from './membership/replica.js';
import { isPinned, isShard, shareOf } from './membership/shares.js';
import { type Status, takesLogs } from './membership/status.js';

type Step = () => Promise<unknown>;

/** Brings the logs that this node holds in line with its share. Each node does so for itself. */
export class Steward {
  constructor(
    private readonly storage: PostgresStorage<Status>,
    private readonly member: Member,
    private readonly membership: Membership,
    private readonly replica: Replica,
    private readonly holdings: Holdings,
    private readonly mesh: Mesh,
  ) {}

  /** Whether this node holds just what it should. */
  get content(): boolean {
    return this.plan().length === 0;
  }

  get hasShare(): boolean {
    return this.balance(this.heldBy(this.membership.id)).wanted <= 0;
  }

  async work(): Promise<void> {
    if (this.content) return;
    await Promise.all(this.lost().map((log) => this.holdings.close(log)));
    for (;;) {
      // A log is opened only on a view that shows it as held here. That view's catalog has every
      // queue that the log's earlier holders have written for.
      await this.replica.refresh();
      const steps = this.plan();
      if (steps.length === 0) return;
      const results = await Promise.allSettled(steps.map((step) => step()));
      for (const result of results) if (result.status === 'rejected') throw result.reason;
    }
  }

  private heldBy(holder: number | null): string[] {
    const { holders } = this.replica;
    return Object.keys(holders).filter((log) => holders[log] === holder);
  }

  private lost(): string[] {
    return this.holdings.logs.filter((log) => this.holdings.isLost(log));
  }

  private plan(): Step[] {
    const { membership, holdings, member } = this;
    const { roster } = this.storage;
    const lost = this.lost();
    if (lost.length > 0) return lost.map((log) => () => holdings.close(log));
    if (!membership.lease.valid) return [];
    const held = this.heldBy(membership.id);
    const free = this.heldBy(null);
    const { surplus, wanted } = this.balance(held);
    const unopened = held.filter((log) => !surplus.includes(log) && !holdings.logs.includes(log));
    const steps: Step[] = [
      ...surplus.map((log) => () => this.giveUp(log)),
      ...unopened.map((log) => () => holdings.open(log)),
    ];
    if (!takesLogs(membership.status)) return steps;
    if (wanted > 0 && free.some(isShard))
      steps.push(() => roster.claim(free.filter(isShard), wanted));
    if (free.includes(member.mainLog)) steps.push(() => roster.claim([member.mainLog], 1));
    const abandoned = free.filter(isPinned);
    return [
      ...steps,
      ...abandoned.map((log) => () => member.abandon(log).then(() => roster.drop(log))),
    ];
  }

  /** The logs to give up, and how many more shards to take. */
  private balance(held: string[]): { surplus: string[]; wanted: number } {
    const { membership, replica, mesh } = this;
    if (!takesLogs(membership.status)) {
      return { surplus: held.filter((log) => !isPinned(log)), wanted: 0 };
    }
    const shards = held.filter(isShard).sort();
    const share = shareOf(membership.id!, replica.members, replica.holders);
    // A node that cannot be reached may be dead, and would never take what it is given.
    const allThere = mesh.others.every((one) => mesh.to(one) || !takesLogs(one.status));
    return { surplus: allThere ? shards.slice(share) : [], wanted: share - shards.length };
  }

  private async giveUp(log: string): Promise<void> {
    await this.holdings.handOver(log);
    await this.storage.roster.release(log);
    void this.mesh.alert();
  }
}
