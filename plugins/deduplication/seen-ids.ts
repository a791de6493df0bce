import { randomInt } from 'node:crypto';
import { Ring } from 'warrenmq';

const PAGE = 256;
const MIN_BUCKETS = 64;
// The fields of a record. `EARLIER` is the number of the one before it in its bucket.
const HASH = 0;
const EARLIER = 1;
const TIME = 2;
const POSITION = 3;
const ID_END = 4;
const FIELDS = 5;

const bitOf = (hash: number): number => 1 << (hash >>> 27);

interface Page {
  readonly fields: Float64Array;
  /** Joined into one text once the page is full. */
  ids: string[] | string;
}

/**
 * Ids in the order in which they were seen, each with a time and a position. A `Set` of a million
 * strings costs more than the whole rest of the message path, so these are packed into pages, and a
 * bucket is a chain from newer to older. Forgetting the oldest then only moves `first`.
 */
export class SeenIds {
  private readonly pages = new Ring<Page>();
  /**
   * Pairs: the number of a bucket's newest record, and the `bitOf` each hash in its chain. The
   * bits let most new ids skip the chain and its cache misses. The number 0 means no record.
   */
  private buckets = new Float64Array(2 * MIN_BUCKETS);
  private first = PAGE;
  private next = PAGE;
  /** The number that the first page starts with. */
  private base = PAGE;
  /** Random, so that no publisher can choose ids that share a bucket. */
  private readonly seed = randomInt(2 ** 31);

  get length(): number {
    return this.next - this.first;
  }

  /** When the oldest was seen, or `Infinity` if there is none. */
  get oldestTime(): number {
    return this.length > 0 ? this.field(this.first, TIME) : Infinity;
  }

  hashOf(id: string): number {
    let hash = this.seed;
    for (let at = 0; at < id.length; at++) {
      hash = Math.imul(hash ^ id.charCodeAt(at), 0x5bd1e995);
      hash ^= hash >>> 15;
    }
    return hash;
  }

  has(id: string, hash: number): boolean {
    const bucket = this.bucketOf(hash);
    if ((this.buckets[bucket + 1]! & bitOf(hash)) === 0) return false;
    for (
      let number = this.buckets[bucket]!;
      number >= this.first;
      number = this.field(number, EARLIER)
    ) {
      if (this.field(number, HASH) === hash && this.idOf(number) === id) return true;
    }
    return false;
  }

  push(id: string, hash: number, time: number, position: number): void {
    this.fitBuckets();
    const number = this.next++;
    const slot = this.slotOf(number);
    if (slot === 0) this.pages.push({ fields: new Float64Array(PAGE * FIELDS), ids: [] });
    const page = this.pageOf(number);
    const { fields } = page;
    const at = slot * FIELDS;
    fields[at + HASH] = hash;
    fields[at + TIME] = time;
    fields[at + POSITION] = position;
    fields[at + ID_END] = id.length + (slot > 0 ? fields[at - FIELDS + ID_END]! : 0);
    this.link(number);
    const ids = page.ids as string[];
    if (ids.push(id) === PAGE) page.ids = ids.join('');
  }

  /** Forgets the oldest, and returns its position. There must be one. */
  shift(): number {
    const position = this.field(this.first, POSITION);
    if (++this.first === this.base + PAGE) {
      this.pages.shift();
      this.base = this.first;
    }
    return position;
  }

  private fitBuckets(): void {
    const { length } = this;
    const size = this.buckets.length / 2;
    if (length < size && (length * 16 > size || size === MIN_BUCKETS)) return;
    this.buckets = new Float64Array(2 * Math.max(2 ** (32 - Math.clz32(length)), MIN_BUCKETS));
    for (let number = this.first; number < this.next; number++) this.link(number);
  }

  private link(number: number): void {
    const { fields } = this.pageOf(number);
    const at = this.slotOf(number) * FIELDS;
    const { buckets } = this;
    const hash = fields[at + HASH]!;
    const bucket = this.bucketOf(hash);
    const earlier = buckets[bucket]!;
    fields[at + EARLIER] = earlier;
    buckets[bucket] = number;
    buckets[bucket + 1] = bitOf(hash) | (earlier >= this.first ? buckets[bucket + 1]! : 0);
  }

  private bucketOf(hash: number): number {
    return (hash << 1) & (this.buckets.length - 1);
  }

  private idOf(number: number): string {
    const { ids } = this.pageOf(number);
    const slot = this.slotOf(number);
    if (typeof ids !== 'string') return ids[slot]!;
    return ids.slice(slot > 0 ? this.field(number - 1, ID_END) : 0, this.field(number, ID_END));
  }

  private field(number: number, field: number): number {
    return this.pageOf(number).fields[this.slotOf(number) * FIELDS + field]!;
  }

  private pageOf(number: number): Page {
    return this.pages.at(((number - this.base) / PAGE) | 0)!;
  }

  private slotOf(number: number): number {
    return (number - this.base) & (PAGE - 1);
  }
}
