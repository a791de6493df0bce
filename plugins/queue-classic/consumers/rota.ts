import { type Consumer, Ring } from 'warrenmq';

/** Decides which consumer gets the next message. */
export interface Rota {
  /** The consumer that gets everything, if the others only stand by. */
  readonly active?: Consumer | undefined;
  add(consumer: Consumer): void;
  remove(consumer: Consumer): void;
  /** The consumer has credit again. */
  resume(consumer: Consumer): void;
  /** The consumer whose turn it is, if any has credit. */
  peek(): Consumer | undefined;
  /** Ends the turn of the consumer that `peek` has just named. */
  advance(): void;
}

/** The consumers of one priority. */
interface Tier {
  readonly priority: number;
  readonly line: Ring<Seat>;
  members: number;
}

interface Seat {
  /** Absent once it has left. */
  consumer: Consumer | undefined;
  readonly tier: Tier;
  inLine: boolean;
}

export const priorityOf = (consumer: Consumer): number =>
  Number(consumer.arguments['x-priority'] ?? 0);

/**
 * Consumers take turns, and a lower priority gets what the higher ones have no credit for. One
 * without credit steps out of line, so a message costs the same however many are waiting.
 */
export class RoundRobin implements Rota {
  private readonly seats = new Map<Consumer, Seat>();
  /** The highest priority first. */
  private readonly tiers: Tier[] = [];
  private current: Ring<Seat> | undefined;

  add(consumer: Consumer): void {
    const tier = this.tierOf(priorityOf(consumer));
    tier.members++;
    this.seats.set(consumer, { consumer, tier, inLine: false });
    this.resume(consumer);
  }

  remove(consumer: Consumer): void {
    const seat = this.seats.get(consumer)!;
    const { tier } = seat;
    this.seats.delete(consumer);
    seat.consumer = undefined;
    if (--tier.members === 0) this.tiers.splice(this.tiers.indexOf(tier), 1);
    else if (tier.line.length > 2 * tier.members) tier.line.retain((one) => !!one.consumer);
  }

  resume(consumer: Consumer): void {
    const seat = this.seats.get(consumer);
    if (!seat || seat.inLine) return;
    seat.inLine = true;
    seat.tier.line.push(seat);
  }

  peek(): Consumer | undefined {
    for (const { line } of this.tiers) {
      while (line.length > 0) {
        const { consumer } = line.at(0)!;
        if (consumer && consumer.credit > 0) {
          this.current = line;
          return consumer;
        }
        line.shift()!.inLine = false;
      }
    }
    return undefined;
  }

  advance(): void {
    const line = this.current!;
    if (line.length > 1) line.push(line.shift()!);
  }

  private tierOf(priority: number): Tier {
    const { tiers } = this;
    let at = tiers.findIndex((tier) => tier.priority <= priority);
    if (at < 0) at = tiers.length;
    if (tiers[at]?.priority !== priority) {
      tiers.splice(at, 0, { priority, line: new Ring(), members: 0 });
    }
    return tiers[at]!;
  }
}
