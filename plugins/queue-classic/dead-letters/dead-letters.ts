import { type DeathReason, Ring } from 'warrenmq';
import type { Entry } from '../backlog/entry.js';
import { Lane } from '../backlog/lane.js';
import { Reader } from '../backlog/reader.js';
import type { QueueContext } from '../context.js';
import { Courier } from './courier.js';
import { Letter } from './letter.js';

const DEATHS_PER_STEP = 32;

/** Consecutive deaths of one cause. */
interface Run {
  readonly reason: DeathReason;
  length: number;
}

/**
 * The messages that have died in a queue, in order. They go on after the call that killed them, so
 * no queue is entered in the middle of its own work; and they wait in a lane, so millions can.
 */
export class DeadLetters {
  private readonly lane: Lane;
  private readonly runs = new Ring<Run>();
  private readonly reader: Reader;
  private readonly courier: Courier;
  private scheduled = false;
  private stopped = false;

  constructor(private readonly context: QueueContext) {
    this.lane = new Lane(context.shared.memory, 0);
    this.reader = new Reader(context, () => this.schedule());
    this.courier = new Courier(context, () => this.schedule());
  }

  add(entry: Entry, reason: DeathReason): void {
    const last = this.runs.length > 0 ? this.runs.at(this.runs.length - 1) : undefined;
    if (last?.reason === reason) last.length++;
    else this.runs.push({ reason, length: 1 });
    this.context.store.push(this.lane, entry, true);
    this.schedule();
  }

  /** The queue is deleted. What died before that still goes on. */
  finish(): void {
    this.courier.finish();
  }

  /** The queue is closed. What has not gone on stays in its ledger. */
  stop(): void {
    this.stopped = true;
    this.reader.stop();
    this.courier.stop();
    this.lane.abandon();
  }

  private schedule(): void {
    if (this.scheduled) return;
    this.scheduled = true;
    this.context.shared.chores.add(() => this.step());
  }

  private step(): boolean {
    const { lane, reader, courier } = this;
    for (let left = DEATHS_PER_STEP; left > 0; left--) {
      const entry = this.stopped || courier.full ? undefined : lane.peek();
      if (!entry?.message && !entry?.damaged) {
        if (entry) reader.request(lane);
        this.scheduled = false;
        return false;
      }
      this.forward(lane.shift(), this.nextReason());
    }
    return true;
  }

  private nextReason(): DeathReason {
    const run = this.runs.at(0)!;
    if (--run.length === 0) this.runs.shift();
    return run.reason;
  }

  private forward(entry: Entry, reason: DeathReason): void {
    const { queue, services, settings, shared, store } = this.context;
    if (entry.message) services.died(entry.message, reason);
    if (entry.message && settings.deadLetter) {
      const death = { queue: queue.name, reason, time: shared.clock.now() };
      this.courier.take(new Letter(entry, death, settings.deadLetter));
    } else store.remove(entry);
  }
}
