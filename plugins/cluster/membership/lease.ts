import { BrokerError } from 'warrenmq';

/** The node counts on less than the others wait for, in case its clock runs slower than theirs. */
const MARGIN = 0.9;

export const NO_LEASE = new BrokerError(
  'unavailable',
  'this node has lost touch with the database of its cluster; use another node',
);

/** The time until which no other node will take over from this one. */
export class Lease {
  private until = 0;
  private sleepers = new Set<() => void>();

  constructor(private readonly length: number) {}

  /** It reads the clock each time, since a process that was frozen wakes to input, not to timers. */
  get valid(): boolean {
    return performance.now() < this.until;
  }

  /** A renewal has succeeded that was sent at this time. */
  extend(sentAt: number): void {
    this.until = sentAt + this.length * MARGIN;
    const { sleepers } = this;
    this.sleepers = new Set();
    for (const wake of sleepers) wake();
  }

  revoke(): void {
    this.until = 0;
  }

  whenExtended(wake: () => void): void {
    this.sleepers.add(wake);
  }
}
