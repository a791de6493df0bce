import { BrokerError } from '../../message/errors.js';

/** A list of more slots than this is not kept for the next deliveries. */
const MAX_KEPT_SLOTS = 4096;

interface Tagged {
  readonly tag: number;
}

/**
 * A session's unsettled deliveries, in the order of their tags. Settling one leaves a hole, so
 * that the usual look-up is a subtraction, and the holes are closed once they are the majority.
 */
export class UnsettledDeliveries<T extends Tagged> {
  size = 0;
  private tags: number[] = [];
  private items: (T | undefined)[] = [];
  /** The slots in use, holes included. */
  private first = 0;
  private end = 0;

  add(item: T): void {
    this.tags[this.end] = item.tag;
    this.items[this.end++] = item;
    this.size++;
  }

  take(tag: number): T {
    const index = this.indexOf(tag);
    const item = this.items[index]!;
    this.items[index] = undefined;
    this.size--;
    this.trim();
    return item;
  }

  /** Takes every delivery up to and including `tag`, or all of them if it is 0. */
  takeUpTo(tag: number): T[] {
    const end = tag === 0 ? this.end : this.indexOf(tag) + 1;
    if (end === this.end && this.size > MAX_KEPT_SLOTS) return this.takeAll();
    const taken: T[] = [];
    for (; this.first < end; this.first++) {
      const item = this.items[this.first];
      if (item !== undefined) taken.push(item);
      this.items[this.first] = undefined;
    }
    this.size -= taken.length;
    this.trim();
    return taken;
  }

  /** The first deliveries, `limit` at most, whose tags are above this one. */
  after(tag: number, limit: number): T[] {
    const found: T[] = [];
    for (let index = this.first; index < this.end && found.length < limit; index++) {
      const item = this.tags[index]! > tag && this.items[index];
      if (item) found.push(item);
    }
    return found;
  }

  /** Puts back deliveries that were taken. */
  restore(taken: readonly T[]): void {
    if (taken.length === 0) return;
    const all = this.takeUpTo(0).concat(taken);
    for (const item of all.sort((a, b) => a.tag - b.tag)) this.add(item);
  }

  private indexOf(tag: number): number {
    const { tags, first } = this;
    let low = first;
    let high = this.size === 0 ? -1 : Math.min(this.end - 1, first + tag - tags[first]!);
    if (high >= low && tags[high] === tag) low = high;
    while (low < high) {
      const middle = (low + high) >> 1;
      if (tags[middle]! < tag) low = middle + 1;
      else high = middle;
    }
    if (low === high && tags[low] === tag && this.items[low]) return low;
    throw new BrokerError('precondition-failed', `unknown delivery tag ${tag}`);
  }

  /** Returns the list itself, since copying a million items would stall other clients. */
  private takeAll(): T[] {
    if (this.size < this.end) this.closeHoles();
    const { items } = this;
    items.length = this.size;
    this.items = [];
    this.tags = [];
    this.size = this.end = 0;
    return items as T[];
  }

  private trim(): void {
    const { items, tags } = this;
    if (this.size === 0) {
      this.first = this.end = 0;
      if (items.length > MAX_KEPT_SLOTS) items.length = tags.length = 0;
      return;
    }
    while (!items[this.first]) this.first++;
    if (this.end >= 2 * this.size + 64) this.closeHoles();
  }

  private closeHoles(): void {
    const { items, tags } = this;
    let kept = 0;
    for (let index = this.first; index < this.end; index++) {
      const item = items[index];
      if (item === undefined) continue;
      items[index] = undefined;
      tags[kept] = tags[index]!;
      items[kept++] = item;
    }
    this.first = 0;
    this.end = kept;
  }
}
