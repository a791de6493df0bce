import { type Message, Ring } from 'warrenmq';
import { isIntact } from '../files/framing.js';
import type { Quarantine } from '../files/quarantine.js';
import { WINDOW_SIZE } from '../files/windows.js';
import { messageOf } from './message-record.js';
import { DAMAGED_MESSAGE } from './recovery.js';
import type { Segment, Segments } from './segment.js';
import { SharedMessages } from './shared-messages.js';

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
}

/** Fetches messages from the segments, and never one that is damaged. */
export class Reader {
  private readonly readSlots = new Semaphore(MAX_CONCURRENT_READS);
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

  /** How many of the first positions have records that fit in `maxBytes`, and at least one. */
  countFitting(positions: readonly number[], maxBytes: number): number {
    let bytes = 0;
    for (let index = 0; index < positions.length; index++) {
      const entries = this.segments.covering(positions[index]!)?.entries;
      const slot = entries ? entries.find(positions[index]!) : -1;
      if (entries && slot >= 0) bytes += entries.limitAt(slot) - entries.offsetAt(slot);
      if (bytes > maxBytes) return Math.max(index, 1);
    }
    return positions.length;
  }

  /** Reports the record of this entry as damaged, and removes every entry that shares it. */
  async quarantineRecord(segment: Segment, slot: number): Promise<void> {
    const { entries, folder, file } = segment;
    if (segment.retired || entries.find(entries.positionAt(slot)) < 0) return;
    const start = entries.offsetAt(slot);
    const end = entries.limitAt(slot);
    let first = slot;
    while (first > 0 && entries.offsetAt(first - 1) === start) first--;
    for (let next = first; next < entries.count && entries.offsetAt(next) === start; next++) {
      this.remove(entries.positionAt(next));
    }
    await this.quarantine.add({ folder, file, start, end, problem: DAMAGED_MESSAGE });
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
      const end = segment.entries.limitAt(slot);
      if (span?.segment !== segment || !adjoins(span, start, end)) {
        span = { segment, start, end, useful: 0, requests: [], slots: [] };
        spans.push(span);
      }
      span.end = Math.max(span.end, end);
      span.useful += end - start;
      span.requests.push(request);
      span.slots.push(slot);
    }
    return spans;
  }

  /** Returns false if the segment was compacted while the span waited for its turn. */
  private async fetch(span: Span, messages: (Message | undefined)[]): Promise<boolean> {
    const { segment, requests, slots } = span;
    if (segment.retired) return false;
    const { shared } = this;
    const isHeld = (slot: number, index: number): boolean => {
      messages[requests[index]!] = shared.find(segment, slot);
      return messages[requests[index]!] !== undefined;
    };
    if (slots.every(isHeld)) return true;
    const data = await segment.read(span.start, span.end);
    // A few messages should not pin the bytes of the many that lay between them.
    const sparse = span.useful * 2 < data.length;
    for (let index = 0; index < slots.length; index++) {
      const slot = slots[index]!;
      // Another holder may have read it meanwhile.
      if (isHeld(slot, index)) continue;
      const start = segment.entries.offsetAt(slot) - span.start;
      const found = isIntact(data, start, segment.name.salt) && messageOf(data, start);
      if (found) {
        const message = sparse ? found.retained() : found;
        messages[requests[index]!] = message;
        shared.add(segment, slot, message);
      } else await this.quarantineRecord(segment, slot);
    }
    return true;
  }
}

const adjoins = (span: Span, start: number, end: number): boolean =>
  start >= span.start && start <= span.end + MAX_GAP && end <= span.start + WINDOW_SIZE;

/** Lets a few tasks run at once, and the others in the order that they came. */
class Semaphore {
  private readonly waiting = new Ring<() => void>();

  constructor(private free: number) {}

  async run<Result>(task: () => Promise<Result>): Promise<Result> {
    if (this.free > 0) this.free--;
    else await new Promise<void>((resolve) => this.waiting.push(resolve));
    try {
      return await task();
    } finally {
      if (this.waiting.length > 0) this.waiting.shift()!();
      else this.free++;
    }
  }
}
