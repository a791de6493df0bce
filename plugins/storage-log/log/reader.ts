import { firstIndexWhere, type Message, Slots } from 'warrenmq';
import { isIntact, lengthOf } from '../files/framing.js';
import type { Quarantine } from '../files/quarantine.js';
import type { Extent } from '../files/scan.js';
import { WINDOW_SIZE } from '../files/windows.js';
import { CACHED_BLOCKS } from './index-file.js';
import { SLOTS_PER_BLOCK } from './index-records.js';
import { messageOf } from './message-record.js';
import { DAMAGED_MESSAGE } from './recovery.js';
import type { Segment, Segments } from './segment.js';
import { SharedMessages, sharingKey } from './shared-messages.js';

/** Records this close are fetched together: reading past a gap costs less than a second read. */
const MAX_GAP = 16 * 1024;
/** However many queues read, this bounds their descriptors and leaves a thread for syncing. */
const MAX_CONCURRENT_READS = 3;

/** One read from a segment, and the requests that it serves. */
interface Span {
  readonly segment: Segment;
  readonly start: number;
  end: number;
  /** How many of its bytes are wanted. */
  useful: number;
  readonly requests: number[];
  readonly slots: number[];
  readonly offsets: number[];
  /** For each record that several entries share, what `SharedMessages` knows it by. */
  readonly keys: (string | undefined)[];
}

/** Fetches messages from the segments, and never one that is damaged. */
export class Reader {
  private readonly readSlots = new Slots(MAX_CONCURRENT_READS);
  private readonly shared = new SharedMessages();

  constructor(
    private readonly segments: Segments,
    private readonly quarantine: Quarantine,
    private readonly remove: (position: number) => void,
  ) {}

  async read(positions: readonly number[]): Promise<(Message | undefined)[]> {
    const messages = new Array<Message | undefined>(positions.length).fill(undefined);
    const serve = async (spans: Iterable<Span>): Promise<void> => {
      for (const span of spans) {
        const fetched = await this.readSlots.run(() => this.fetch(span, messages));
        if (!fetched) await serve(this.plan(positions, span.requests));
      }
    };
    const spans = this.plan(positions, positions.keys());
    const queue = spans.values();
    const workers = Math.min(MAX_CONCURRENT_READS, spans.length);
    await Promise.all(Array.from({ length: workers }, () => serve(queue)));
    return messages;
  }

  /**
   * How many of the first positions have records that fit in `maxBytes`, and at least one. It stops
   * early if they are spread over so many blocks of indexes that other clients would have to wait.
   */
  countFitting(positions: readonly number[], maxBytes: number): number {
    let bytes = 0;
    let blocks = 0;
    for (let index = 0; index < positions.length; index++) {
      const position = positions[index]!;
      const entries = this.segments.covering(position)?.entries;
      const slot = entries ? entries.find(position) : -1;
      if (entries && slot >= 0) {
        const start = entries.offsetAt(slot);
        bytes += entries.limitAt(slot, start) - start;
      }
      if (entries?.index && index > 0) {
        blocks += Math.min(Math.abs(position - positions[index - 1]!) / SLOTS_PER_BLOCK, 1);
      }
      if (bytes > maxBytes || blocks > CACHED_BLOCKS / 2) return Math.max(index, 1);
    }
    return positions.length;
  }

  /** Reports the record of this entry as damaged, and removes every entry that shares it. */
  async quarantineRecord(segment: Segment, slot: number): Promise<void> {
    const { entries } = segment;
    if (segment.retired || !entries.isLive(slot)) return;
    const extent = { start: entries.offsetAt(slot), end: entries.limitAt(slot) };
    await this.quarantineExtent(segment, extent, DAMAGED_MESSAGE);
  }

  /** Reports these bytes as damaged, and removes the entries whose records start in them. */
  async quarantineExtent(segment: Segment, extent: Extent, problem: string): Promise<void> {
    const { entries, folder, file } = segment;
    const slotAt = (offset: number): number =>
      firstIndexWhere(entries.count, (slot) => entries.offsetAt(slot) >= offset);
    const stop = entries.live > 0 ? slotAt(extent.end) : 0;
    let lost = false;
    for (let slot = stop > 0 ? slotAt(extent.start) : 0; slot < stop; slot++) {
      if (!entries.isLive(slot)) continue;
      this.remove(entries.positionAt(slot));
      lost = true;
    }
    if (segment.claimDamage(extent) || lost) {
      await this.quarantine.add({ folder, file, ...extent, problem });
    }
  }

  private plan(positions: readonly number[], requests: Iterable<number>): Span[] {
    const spans: Span[] = [];
    let span: Span | undefined;
    for (const request of requests) {
      const position = positions[request]!;
      const segment = this.segments.covering(position);
      const slot = segment ? segment.entries.find(position) : -1;
      if (!segment || slot < 0) continue;
      const start = segment.entries.offsetAt(slot);
      const end = segment.entries.limitAt(slot, start);
      if (span?.segment !== segment || !adjoins(span, start, end)) {
        span = { segment, start, end, useful: 0, requests: [], slots: [], offsets: [], keys: [] };
        spans.push(span);
      }
      span.end = Math.max(span.end, end);
      span.useful += end - start;
      span.requests.push(request);
      span.slots.push(slot);
      span.offsets.push(start);
      span.keys.push(sharingKey(segment, slot, start, end - start));
    }
    return spans;
  }

  /** Returns false if the segment was compacted while the span waited for its turn. */
  private async fetch(span: Span, messages: (Message | undefined)[]): Promise<boolean> {
    const { segment, requests, slots, offsets, keys } = span;
    if (segment.retired) return false;
    const { shared } = this;
    const isHeld = (key: string | undefined, index: number): boolean => {
      messages[requests[index]!] = shared.find(key);
      return messages[requests[index]!] !== undefined;
    };
    if (keys.every(isHeld)) return true;
    const data = Buffer.allocUnsafeSlow(span.end - span.start);
    await segment.read(data, span.start, isExclusive(span));
    // A few messages should not pin the bytes of the many that lay between them.
    const sparse = span.useful * 2 < data.length;
    for (let index = 0; index < slots.length; index++) {
      const key = keys[index];
      // Another holder may have read it meanwhile.
      if (isHeld(key, index)) continue;
      const start = offsets[index]! - span.start;
      const found = isIntact(data, start, segment.name.salt) && messageOf(data, start);
      if (found) {
        // Nor should a small message pin the targets that a wide fan-out has put in its record.
        const isSmall = key && (found.end - found.start) * 2 < lengthOf(data, start);
        const message = sparse || isSmall ? found.retained() : found;
        messages[requests[index]!] = message;
        shared.add(key, message);
      } else await this.quarantineRecord(segment, slots[index]!);
    }
    return true;
  }
}

const adjoins = (span: Span, start: number, end: number): boolean =>
  start >= span.start && start <= span.end + MAX_GAP && end <= span.start + WINDOW_SIZE;

/** Whether nearly all entries in its bytes are wanted. Other queues would read the rest again. */
const isExclusive = ({ slots, keys }: Span): boolean =>
  keys[0] === undefined && (slots.at(-1)! - slots[0]! + 1) * 7 <= slots.length * 8;
