import type { Message } from 'warrenmq';
import type { Folder } from '../files/folder.js';
import type { RecordBuffer } from '../files/record-buffer.js';
import type { StorageOptions } from '../options.js';
import { DeferredEntries, MAX_DEFERRED_ENTRIES } from './deferred-entries.js';
import { addTarget, beginMessage } from './message-record.js';
import {
  type Annotation,
  annotationOf,
  Ending,
  type Progress,
  writeAnnotations,
  writeCheckpoint,
  writeRemovals,
} from './records.js';
import type { Recovered } from './recovery.js';
import { newSegmentName, Segment, type Segments, Tail } from './segment.js';

/** Reading one entry checks its whole record, so targets may exceed the message by only this. */
const TARGET_BYTES = 4096;
/** A backlog grows unread if a segment fills with over this many entries for each that is removed. */
const UNREAD_ENTRIES_PER_REMOVAL = 16;

/**
 * Turns changes into records at the head of the log. Records are grouped into batches, and only
 * whole batches survive a crash. That makes a change atomic, and lets removals and new entries be
 * collected until their batch ends.
 */
export class Appender {
  /** The tails of the segments that are not yet fully durable. The last is the head's. */
  readonly tails: Tail[] = [];
  /** The number of the batch that is being filled. */
  batch = 1;
  readonly deferred: DeferredEntries;
  /** The highest position that has been removed, which tells how far the consumers have come. */
  lastRemoved = -Infinity;
  head!: Segment;
  /** Whether the batch has a change besides its deferred entries. */
  private dirty = false;
  private out!: RecordBuffer;
  private readonly segments: Segments;
  private readonly progress: Progress;
  private atomicDepth = 0;
  private removedSinceRoll = 0;
  /** The size of the latest segments, as far back as each was filled by an unread backlog. */
  private unreadBytes = 0;
  private readonly segmentSize: number;
  private readonly cachedBacklog: number;
  private readonly removals: number[] = [];
  private readonly annotations: [position: number, Annotation][] = [];
  /** The message whose record is open, where that starts, and how far its targets may reach. */
  private shared: Message | undefined;
  private sharedOffset = 0;
  private sharedLimit = 0;
  private sharedPriority: number | undefined;

  constructor(
    private readonly folder: Folder,
    { segments, progress, unsealed }: Recovered,
    { segmentSize, cachedBacklog }: StorageOptions,
  ) {
    this.segmentSize = segmentSize;
    this.cachedBacklog = cachedBacklog;
    this.segments = segments;
    this.progress = progress;
    this.deferred = new DeferredEntries(segmentSize);
    this.writeTo(unsealed ?? this.addSegment());
  }

  /** Whether the batch has anything to store. */
  get changed(): boolean {
    return this.dirty || this.deferred.live > 0;
  }

  /** Has the batch stored even if it is empty, for its checkpoint. */
  touch(): void {
    this.dirty = true;
  }

  append(owner: string, message: Message, durable: boolean, deadline: number): number {
    if (!this.canShare(message)) this.rollIfFull();
    const position = this.progress.nextPosition++;
    if (durable && position - this.lastRemoved < MAX_DEFERRED_ENTRIES) {
      this.deferred.add(position, owner, message, deadline);
      if (this.deferred.isFull) this.writeDeferred();
    } else {
      this.writeDeferred();
      this.writeEntry(position, owner, message, deadline, durable);
    }
    return position;
  }

  annotate(position: number, deliveries: number, notBefore: number): void {
    if (this.deferred.covers(position)) this.writeDeferred();
    const segment = this.segments.covering(position);
    const slot = segment ? segment.entries.find(position) : -1;
    if (!segment || slot < 0) return;
    const { entries } = segment;
    const version = (entries.annotations.at(slot)?.version ?? 0) + 1;
    const annotation = annotationOf(version, deliveries, notBefore);
    entries.annotations.set(slot, annotation);
    if (!entries.mayBeDurable(slot)) return;
    this.annotations.push([position, annotation]);
    segment.amendIn(this.head);
    this.dirty = true;
  }

  remove(position: number): void {
    if (position > this.lastRemoved) this.lastRemoved = position;
    this.removedSinceRoll++;
    if (this.deferred.covers(position)) {
      this.deferred.remove(position);
      return;
    }
    const segment = this.segments.covering(position);
    const slot = segment ? segment.entries.find(position) : -1;
    if (!segment || slot < 0) return;
    segment.entries.removeAt(slot);
    if (segment.entries.mayBeDurable(slot)) this.recordRemoval(segment, position);
  }

  recordRemoval(segment: Segment, position: number): void {
    const { removals } = this;
    const last = removals.length - 1;
    if (last > 0 && removals[last] === position - 1) removals[last] = position;
    else removals.push(position, position);
    segment.amendIn(this.head);
    if (this.atomicDepth > 0) segment.movedIn = this.batch;
    this.dirty = true;
  }

  atomically(work: () => void): void {
    this.rollIfFull();
    this.atomicDepth++;
    try {
      work();
    } finally {
      this.atomicDepth--;
    }
  }

  /** Gives every entry a complete record, so that it can be found and read. */
  completeRecords(): void {
    this.writeDeferred();
    this.out.end();
    this.shared = undefined;
  }

  /** Ends the batch. */
  cut(ending: Ending): void {
    this.completeRecords();
    const start = this.out.size;
    writeRemovals(this.out, this.removals);
    this.removals.length = 0;
    writeAnnotations(this.out, this.annotations);
    this.annotations.length = 0;
    const checkpoint = this.out.size;
    writeCheckpoint(this.out, this.progress, this.head.synced, ending);
    this.keepForIndex(start, ending === Ending.segment ? this.out.size : checkpoint);
    if (ending !== Ending.batch) this.head.tail!.sealedAt = this.out.size;
    this.batch++;
    this.dirty = false;
  }

  rollIfFull(): void {
    if (this.out.size >= this.segmentSize && this.atomicDepth === 0) this.roll();
  }

  /** Seals the head, and begins a new one. */
  roll(): void {
    this.cut(Ending.segment);
    const isUnread = this.head.entries.count > this.removedSinceRoll * UNREAD_ENTRIES_PER_REMOVAL;
    this.removedSinceRoll = 0;
    this.unreadBytes = isUnread ? this.unreadBytes + this.out.size : 0;
    this.writeTo(this.addSegment());
    this.head.uncached = this.unreadBytes > this.cachedBacklog;
    // The new head needs a checkpoint of its own before the old one may go.
    this.dirty = true;
  }

  /** Stops writing a sealed segment. */
  dropTail(tail: Tail): void {
    this.tails.splice(this.tails.indexOf(tail), 1);
    tail.segment.tail = undefined;
    tail.close();
  }

  /** The head's index will need the records in these bytes; see `isAmendment`. */
  private keepForIndex(start: number, end: number): void {
    if (end > start)
      for (const part of this.out.slice(start, end)) this.head.entries.table.keep(part);
  }

  /** It never rolls: a batch that ended between deferred entries would hold later removals. */
  private writeDeferred(): void {
    if (this.deferred.live === 0) return;
    this.deferred.drain((position, owner, message, deadline) =>
      this.writeEntry(position, owner, message, deadline, true),
    );
  }

  private writeEntry(
    position: number,
    owner: string,
    message: Message,
    deadline: number,
    durable: boolean,
  ): void {
    if (!this.canShare(message)) this.share(message);
    const { entries } = this.head;
    addTarget(this.out, position, owner, durable, deadline);
    const { sharedOffset, sharedPriority } = this;
    entries.add(position, sharedOffset, owner, message.bodySize, sharedPriority, deadline, durable);
    entries.end = this.out.size;
    this.dirty = true;
  }

  private canShare(message: Message): boolean {
    return message === this.shared && this.out.size <= this.sharedLimit;
  }

  private share(message: Message): void {
    this.sharedOffset = this.out.size;
    this.sharedPriority = message.priority;
    beginMessage(this.out, message, this.sharedPriority);
    this.shared = message;
    this.sharedLimit = this.out.size + (message.end - message.start) + TARGET_BYTES;
  }

  private addSegment(): Segment {
    const { all } = this.segments;
    const serial = (all.at(-1)?.name.to ?? 0) + 1;
    const segment = new Segment(this.folder, newSegmentName(serial), this.progress.nextPosition);
    all.push(segment);
    return segment;
  }

  private writeTo(segment: Segment): void {
    segment.tail = new Tail(segment, this.segmentSize);
    this.tails.push(segment.tail);
    this.head = segment;
    this.out = segment.tail.buffer;
  }
}
