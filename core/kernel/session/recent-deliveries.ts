import type { RecentDelivery } from './delivery.js';

/** A list of more slots than this is not kept for the next deliveries. */
const MAX_KEPT_SLOTS = 4096;

/**
 * The deliveries whose messages are in memory, in the order of their tags. Settling one leaves a
 * hole, so that the usual look-up is a subtraction. The holes are closed once they are the majority.
 */
export class RecentDeliveries {
  size = 0;
  private readonly tags: number[] = [];
  private readonly items: (RecentDelivery | undefined)[] = [];
  /** The slots in use, holes included. */
  private first = 0;
  private end = 0;

  get oldest(): RecentDelivery | undefined {
    return this.size > 0 ? this.items[this.first] : undefined;
  }

  add(item: RecentDelivery): void {
    this.tags[this.end] = item.tag;
    this.items[this.end++] = item;
    this.size++;
  }

  find(tag: number): RecentDelivery | undefined {
    const index = this.indexFrom(tag);
    return index < this.end && this.tags[index] === tag ? this.items[index] : undefined;
  }

  /** The delivery must be here. */
  delete(tag: number): void {
    this.items[this.indexFrom(tag)] = undefined;
    this.size--;
    this.trim();
  }

  /** Takes every delivery up to and including `tag`. */
  takeUpTo(tag: number): RecentDelivery[] {
    const taken: RecentDelivery[] = [];
    for (; this.first < this.end && this.tags[this.first]! <= tag; this.first++) {
      const item = this.items[this.first];
      if (item !== undefined) taken.push(item);
      this.items[this.first] = undefined;
    }
    this.size -= taken.length;
    this.trim();
    return taken;
  }

  /** The deliveries with tags from `first` to `last`, and at most `limit` of them. */
  between(first: number, last: number, limit = Infinity): RecentDelivery[] {
    const found: RecentDelivery[] = [];
    for (let index = this.indexFrom(first); index < this.end && found.length < limit; index++) {
      if (this.tags[index]! > last) break;
      const item = this.items[index];
      if (item) found.push(item);
    }
    return found;
  }

  /** The first slot whose tag is not below this one, or else `end`. */
  private indexFrom(tag: number): number {
    const { tags, first } = this;
    if (this.size === 0 || tag <= tags[first]!) return first;
    let high = Math.min(this.end, first + tag - tags[first]!);
    if (high < this.end && tags[high] === tag) return high;
    let low = first;
    while (low < high) {
      const middle = (low + high) >> 1;
      if (tags[middle]! < tag) low = middle + 1;
      else high = middle;
    }
    return low;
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
    if (items.length > 4 * kept + MAX_KEPT_SLOTS) items.length = tags.length = kept;
  }
}
