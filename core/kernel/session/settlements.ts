import { Ring } from '../../collections/ring.js';
import type { Outcome, OutcomeDetails } from '../../contracts/index.js';
import type { Message } from '../../message/message.js';
import type { ClaimList, RecentDelivery } from './delivery.js';
import type { PackedDelivery } from './delivery-page.js';
import type { UnsettledDeliveries } from './unsettled-deliveries.js';

const MAX_BATCH_LENGTH = 2048;
/** The most that is read from the storage for one batch. */
const MAX_BATCH_BYTES = 4 * 1024 * 1024;

/** All deliveries that are left between two tags, and their outcome. */
interface Range {
  first: number;
  last: number;
  readonly outcome: Outcome;
  readonly details: OutcomeDetails | undefined;
}

export interface Settlement {
  readonly delivery: RecentDelivery | PackedDelivery;
  readonly outcome: Outcome;
  readonly details: OutcomeDetails | undefined;
  /** Absent if it has to be read. */
  readonly message: Message | undefined;
}

/** Outcomes that wait, in the order given. They are ranges of tags, so a million take no room. */
export class Settlements implements ClaimList {
  /** How many deliveries it has claimed in all. */
  count = 0;
  /** Whether the `settle` hook has seen them all already. */
  reported = false;
  private readonly ranges = new Ring<Range>();
  private outcome: Outcome = 'ack';
  private details: OutcomeDetails | undefined;
  /** Whether the last range may grow over tags that are settled already. */
  private growing = false;
  /** By tag, after `keepMessages`. */
  private messages: Map<number, Message | undefined> | undefined;

  constructor(private readonly deliveries: UnsettledDeliveries) {}

  get empty(): boolean {
    return this.ranges.length === 0;
  }

  /** Takes what `Work.settle` takes. */
  claim(tag: number, outcome: Outcome, multiple: boolean, details?: OutcomeDetails): void {
    this.details = details;
    this.outcome = outcome;
    this.growing = false;
    const { size } = this.deliveries;
    this.deliveries.claim(tag, multiple, this);
    this.count += size - this.deliveries.size;
  }

  add(first: number, last: number): void {
    const { ranges, outcome, details } = this;
    const previous = this.empty ? undefined : ranges.at(ranges.length - 1);
    const adjacent =
      previous?.outcome === outcome && previous.details === details && previous.last + 1 === first;
    if (this.growing || adjacent) previous!.last = last;
    else ranges.push({ first, last, outcome, details });
    this.growing = true;
  }

  skip(): void {
    this.growing = false;
  }

  /** Forgets the outcomes, and leaves the deliveries unsettled. */
  cancel(): void {
    for (let range = this.ranges.shift(); range; range = this.ranges.shift()) {
      this.deliveries.unclaim(range.first, range.last);
    }
  }

  /** Keeps the messages that are in memory now, even if their deliveries are evicted later. */
  keepMessages(): void {
    this.messages = new Map();
    for (let at = 0; at < this.ranges.length; at++) {
      const { first, last } = this.ranges.at(at)!;
      for (const { tag, message } of this.deliveries.between(first, last, Infinity)) {
        this.messages.set(tag, message);
      }
    }
  }

  copy(): Settlements {
    const copy = new Settlements(this.deliveries);
    for (let at = 0; at < this.ranges.length; at++) copy.ranges.push({ ...this.ranges.at(at)! });
    return copy;
  }

  /** Takes the next few. Their deliveries stay claimed. `toRead` also limits their bytes. */
  shiftBatch(toRead: boolean): Settlement[] {
    const batch: Settlement[] = [];
    let bytes = 0;
    for (let range = this.ranges.at(0); range; range = this.ranges.at(0)) {
      const limit = MAX_BATCH_LENGTH - batch.length;
      for (const delivery of this.deliveries.between(range.first, range.last, limit)) {
        const message = delivery.message ?? this.messages?.get(delivery.tag);
        batch.push({ delivery, outcome: range.outcome, details: range.details, message });
        range.first = delivery.tag + 1;
        if (toRead && 'bytes' in delivery) bytes += delivery.bytes;
        if (bytes >= MAX_BATCH_BYTES) break;
      }
      const full = batch.length === MAX_BATCH_LENGTH || bytes >= MAX_BATCH_BYTES;
      if (!full || range.first > range.last) this.ranges.shift();
      if (full) break;
    }
    return batch;
  }
}
