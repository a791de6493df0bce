import type { Message } from '../../message/message.js';
import { Column } from '../../toolkit/column.js';
import type { ClaimList, DeliveryOrigin, OpenDelivery } from './delivery.js';

const MAX_ROWS = 2048;
const State = { open: 0, claimed: 1, settled: 2 } as const;

/** A delivery on its way into a page, or out of one. */
export interface PackedDelivery extends OpenDelivery {
  /** The size of its message, headers included. */
  readonly bytes: number;
  readonly seenAt: number;
  readonly claimed: boolean;
}

/** Decides about the deliveries of one tick of the acknowledgement time-out. */
export interface TimeoutCheck {
  readonly now: number;
  timeoutOf(origin: DeliveryOrigin): number;
  /** Returns the delivery's new `seenAt`. */
  visit(origin: DeliveryOrigin, seenAt: number): number;
}

/** A run of evicted deliveries in the order of their tags, packed into a few bytes each. */
export class DeliveryPage {
  /** The rows that are not settled. */
  size = 0;
  lastTag = 0;
  private rows = 0;
  private claimedRows = 0;
  /** No row was seen before this. It is 0 if one has not been seen yet. */
  private earliest = Infinity;
  private readonly tags = new Column();
  private readonly tokens = new Column();
  private readonly sizes = new Column();
  private readonly seenAts = new Column();
  private readonly redelivered = new Column();
  private states = new Column();
  private readonly originIndexes = new Column();
  private readonly origins: DeliveryOrigin[] = [];
  /** By subscription, or by backend for a `get`. It is dropped once the page is full. */
  private originsByKey: Map<object, number> | undefined;
  /** By row: what is not a number, if the queue's type cannot evict or has other tokens. */
  private objects: Map<number, { token: unknown; message: Message | undefined }> | undefined;

  get full(): boolean {
    return this.rows === MAX_ROWS;
  }

  /** Whether so many rows are settled that `compacted` is worth its cost. */
  get sparse(): boolean {
    return this.size * 8 < this.rows;
  }

  push(delivery: PackedDelivery): void {
    const { tag, token, message, seenAt, claimed } = delivery;
    const row = this.rows++;
    this.size++;
    this.lastTag = tag;
    this.earliest = Math.min(this.earliest, seenAt);
    if (claimed) this.claimedRows++;
    this.tags.set(row, tag);
    this.sizes.set(row, delivery.bytes);
    this.seenAts.set(row, seenAt);
    this.redelivered.set(row, Number(delivery.redelivered));
    this.states.set(row, claimed ? State.claimed : State.open);
    this.originIndexes.set(row, this.indexOfOrigin(delivery));
    if (typeof token === 'number' && !message) this.tokens.set(row, token);
    else {
      this.objects ??= new Map();
      this.objects.set(row, { token, message });
    }
    if (this.full) this.originsByKey = undefined;
  }

  /** Adds to `found` the deliveries with tags from `first` to `last`, until it has `limit`. */
  collect(first: number, last: number, limit: number, found: PackedDelivery[]): void {
    for (let row = this.rowFrom(first); row < this.rows && found.length < limit; row++) {
      if (this.tags.get(row) > last) break;
      if (this.states.get(row) !== State.settled) found.push(this.unpack(row));
    }
  }

  find(tag: number): PackedDelivery | undefined {
    const row = this.rowFrom(tag);
    const here = row < this.rows && this.tags.get(row) === tag;
    return here && this.states.get(row) !== State.settled ? this.unpack(row) : undefined;
  }

  /** The delivery must be here. */
  delete(tag: number): void {
    const row = this.rowFrom(tag);
    if (this.states.get(row) === State.claimed) this.claimedRows--;
    this.states.set(row, State.settled);
    this.objects?.delete(row);
    this.size--;
  }

  /** Claims the open deliveries with tags from `first` to `last`, and returns their number. */
  claim(first: number, last: number, list: ClaimList): number {
    const firstTag = this.tags.get(0);
    const untouched = this.size === this.rows && this.claimedRows === 0;
    if (untouched && this.full && first <= firstTag && last >= this.lastTag) {
      // One ack can cover millions of rows, so a whole page is claimed in one step.
      this.states = new Column();
      this.states.set(0, State.claimed);
      this.claimedRows = this.size;
      list.add(firstTag, this.lastTag);
      return this.size;
    }
    const before = this.claimedRows;
    for (let row = this.rowFrom(first); row < this.rows; row++) {
      const tag = this.tags.get(row);
      if (tag > last) break;
      const state = this.states.get(row);
      if (state === State.claimed) list.skip();
      if (state !== State.open) continue;
      this.states.set(row, State.claimed);
      this.claimedRows++;
      list.add(tag, tag);
    }
    return this.claimedRows - before;
  }

  /** The reverse of `claim`. */
  unclaim(first: number, last: number): number {
    const before = this.claimedRows;
    for (let row = this.rowFrom(first); row < this.rows && this.tags.get(row) <= last; row++) {
      if (this.states.get(row) !== State.claimed) continue;
      this.states.set(row, State.open);
      this.claimedRows--;
    }
    return before - this.claimedRows;
  }

  /** Looks at the rows only if one of them is new, or may be overdue. */
  checkTimeouts(check: TimeoutCheck): void {
    const { origins, seenAts } = this;
    const ageMs = check.now - this.earliest;
    if (this.earliest > 0 && origins.every((origin) => ageMs < check.timeoutOf(origin))) return;
    this.earliest = Infinity;
    for (let row = 0; row < this.rows; row++) {
      const state = this.states.get(row);
      if (state === State.settled) continue;
      const before = seenAts.get(row);
      const origin = origins[this.originIndexes.get(row)]!;
      const seenAt = state === State.open ? check.visit(origin, before) : before || check.now;
      seenAts.set(row, seenAt);
      this.earliest = Math.min(this.earliest, seenAt);
    }
  }

  /** A page with the same deliveries, and without the settled rows. */
  compacted(): DeliveryPage {
    const page = new DeliveryPage();
    for (let row = 0; row < this.rows; row++) {
      if (this.states.get(row) !== State.settled) page.push(this.unpack(row));
    }
    return page;
  }

  private indexOfOrigin({ queue, subscription, backend }: DeliveryOrigin): number {
    this.originsByKey ??= new Map();
    const key = subscription ?? backend;
    let index = this.originsByKey.get(key);
    if (index === undefined) {
      index = this.origins.push(subscription?.origin ?? { queue, subscription, backend }) - 1;
      this.originsByKey.set(key, index);
    }
    return index;
  }

  /** The first row whose tag is not below this one. */
  private rowFrom(tag: number): number {
    const { tags } = this;
    let low = 0;
    let high = Math.min(this.rows, Math.max(0, tag - tags.get(0)));
    if (high < this.rows && tags.get(high) === tag) return high;
    while (low < high) {
      const middle = (low + high) >> 1;
      if (tags.get(middle) < tag) low = middle + 1;
      else high = middle;
    }
    return low;
  }

  private unpack(row: number): PackedDelivery {
    const { queue, subscription, backend } = this.origins[this.originIndexes.get(row)]!;
    const objects = this.objects?.get(row);
    return {
      tag: this.tags.get(row),
      message: objects?.message,
      redelivered: this.redelivered.get(row) === 1,
      queue,
      subscription,
      backend,
      token: objects ? objects.token : this.tokens.get(row),
      bytes: this.sizes.get(row),
      seenAt: this.seenAts.get(row),
      claimed: this.states.get(row) === State.claimed,
    };
  }
}
