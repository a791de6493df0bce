import { Ring } from 'warrenmq';

const PAGE = 256;
const MIN_BUCKETS = 64;
/** How many records each new id moves to a resized table. All at once could take a second. */
const MOVES_PER_PUSH = 8;
// The fields of a record. `EARLIER` is the number of the one before it in its bucket.
const HASH = 0;
const EARLIER = 1;
const TIME = 2;
const POSITION = 3;
const ID_END = 4;
const FIELDS = 5;

const bitOf = (hash: number): number => 1 << (hash >>> 25);
const bucketOf = (buckets: Float64Array, hash: number): number =>
  (hash << 1) & (buckets.length - 1);

interface Page {
  readonly fields: Float64Array;
  /** Joined into one text once the page is full. */
  ids: string[] | string;
}

/**
 * Ids in the order in which they were seen, each with a time and a position. A `Set` of a million
 * strings costs more than the whole rest of the message path, so these are packed into pages, and a
 * bucket is a chain from newer to older. Forgetting the oldest then only moves `first`.
 * The `hash` of an id is its `hashText`.
 */
export class SeenIds {
  private readonly pages = new Ring<Page>();
  /**
   * Pairs: the number of a bucket's newest record, and the `bitOf` each hash in its chain. The
   * bits let most new ids skip the chain and its cache misses. The number 0 means no record.
   */
  private buckets: Float64Array = new Float64Array(2 * MIN_BUCKETS);
  /** The table that will replace `buckets`. It has the records before `moved` in their stead. */
  private resized: Float64Array | undefined;
  private moved = 0;
  private first = PAGE;
  private next = PAGE;
  /** The number that the first page starts with. */
  private base = PAGE;

  get length(): number {
    return this.next - this.first;
  }

  /** When the oldest was seen, or `Infinity` if there is none. */
  get oldestTime(): number {
    return this.length > 0 ? this.field(this.first, TIME) : Infinity;
  }

  /** When the id was last seen, or `undefined` if it is not here. */
  timeOf(id: string, hash: number): number | undefined {
    const { resized, first } = this;
    const number =
      this.find(this.buckets, Math.max(first, this.moved), id, hash) ||
      (resized && this.find(resized, first, id, hash));
    return number ? this.field(number, TIME) : undefined;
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
    this.link(this.buckets, number);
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

  /** Forgets all, the oldest first, and yields their positions. */
  *drain(): Generator<number> {
    while (this.length > 0) yield this.shift();
  }

  /** The number of the id's newest record in a table that has none before `oldest`, or 0. */
  private find(buckets: Float64Array, oldest: number, id: string, hash: number): number {
    const bucket = bucketOf(buckets, hash);
    if ((buckets[bucket + 1]! & bitOf(hash)) === 0) return 0;
    for (let number = buckets[bucket]!; number >= oldest; number = this.field(number, EARLIER)) {
      if (this.field(number, HASH) === hash && this.idOf(number) === id) return number;
    }
    return 0;
  }

  private fitBuckets(): void {
    const { length } = this;
    const size = this.buckets.length / 2;
    if (!this.resized && length < size && (length * 16 > size || size === MIN_BUCKETS)) return;
    this.resized ??= new Float64Array(2 * Math.max(2 ** (32 - Math.clz32(length)), MIN_BUCKETS));
    this.moved = Math.max(this.moved, this.first);
    const end = Math.min(this.moved + MOVES_PER_PUSH, this.next);
    while (this.moved < end) this.link(this.resized, this.moved++);
    if (end < this.next) return;
    this.buckets = this.resized;
    this.resized = undefined;
    this.moved = 0;
  }

  private link(buckets: Float64Array, number: number): void {
    const { fields } = this.pageOf(number);
    const at = this.slotOf(number) * FIELDS;
    const hash = fields[at + HASH]!;
    const bucket = bucketOf(buckets, hash);
    const earlier = buckets[bucket]!;
    fields[at + EARLIER] = earlier;
    buckets[bucket] = number;
    buckets[bucket + 1] = bitOf(hash) | (earlier >= this.first ? buckets[bucket + 1]! : 0);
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
