import { forEachPaced } from 'warrenmq';
import { getUint32, getUint48, HEADER, kindOf, setUint32, setUint48 } from '../files/framing.js';
import type { RecordBuffer } from '../files/record-buffer.js';

/** The kinds of record in a log. */
export const MESSAGE = 1;
export const REMOVALS = 2;
export const ANNOTATIONS = 3;
export const CHECKPOINT = 4;

/** What a checkpoint ends: only a batch, or also its segment, or also this opening of the log. */
export const Ending = { batch: 0, segment: 1, log: 2 } as const;
export type Ending = (typeof Ending)[keyof typeof Ending];

/** The counters of a log. Every checkpoint repeats them, and they never decrease. */
export interface Progress {
  epoch: number;
  nextPosition: number;
  /** The entries below this position were written before a crash. */
  doubtfulBelow: number;
}

/** Ends a batch of records. A batch is applied whole or not at all. */
export interface Checkpoint extends Progress {
  readonly ending: Ending;
  /** How much of the file was already durable. Damage before that offset is not a torn write. */
  readonly synced: number;
}

export interface Annotation {
  readonly deliveries: number;
  readonly notBefore: number;
  /** Counts an entry's annotations, as reclaiming may leave an older one further on in the log. */
  readonly version: number;
}

let latest: Annotation = { version: 1, deliveries: 1, notBefore: 0 };

/** A channel that closes may return a million messages, which then share one object. */
export function annotationOf(version: number, deliveries: number, notBefore: number): Annotation {
  const same = version === latest.version && deliveries === latest.deliveries;
  if (!same || notBefore !== latest.notBefore) latest = { version, deliveries, notBefore };
  return latest;
}

const RANGE = 12;
export const ANNOTATION = 26;
const CHECKPOINT_SIZE = 25;
export const CHECKPOINT_LENGTH = HEADER + CHECKPOINT_SIZE;
/** Bounds a record of removals or annotations, and so what one damaged byte can undo. */
const MAX_ITEMS = 1024;

/** Whether a record other than a message is of a known kind, and has a length that fits it. */
export function fitsKind(kind: number, length: number): boolean {
  const payload = length - HEADER;
  if (kind === REMOVALS) return payload % RANGE === 0;
  if (kind === ANNOTATIONS) return payload % ANNOTATION === 0;
  return kind === CHECKPOINT && payload === CHECKPOINT_SIZE;
}

/** Whether a start needs this record, which is no message. An index has a copy of each such one. */
export const isAmendment = (data: Buffer, start: number): boolean =>
  kindOf(data, start) !== CHECKPOINT || data[start + HEADER] === Ending.segment;

export function writeCheckpoint(
  out: RecordBuffer,
  progress: Progress,
  synced: number,
  ending: Ending,
): void {
  out.begin(CHECKPOINT, CHECKPOINT_SIZE);
  const { data, at } = out;
  data[at] = ending;
  setUint48(data, at + 1, synced);
  setUint48(data, at + 7, progress.epoch);
  setUint48(data, at + 13, progress.nextPosition);
  setUint48(data, at + 19, progress.doubtfulBelow);
  out.at += CHECKPOINT_SIZE;
  out.end();
}

export function readCheckpoint(data: Buffer, start: number): Checkpoint {
  const at = start + HEADER;
  return {
    ending: data[at] as Ending,
    synced: getUint48(data, at + 1),
    epoch: getUint48(data, at + 7),
    nextPosition: getUint48(data, at + 13),
    doubtfulBelow: getUint48(data, at + 19),
  };
}

/** `ranges` holds the first and the last position of each run of removed entries. */
export function writeRemovals(out: RecordBuffer, ranges: readonly number[]): void {
  for (let index = 0; index < ranges.length; index += 2) {
    if (index % (2 * MAX_ITEMS) === 0) out.begin(REMOVALS, 0);
    out.reserve(RANGE);
    setUint48(out.data, out.at, ranges[index]!);
    setUint48(out.data, out.at + 6, ranges[index + 1]!);
    out.at += RANGE;
  }
  out.end();
}

/** Yields while it writes, as a segment may have too many ranges for one turn. */
export function writeRemovalsPaced(out: RecordBuffer, ranges: readonly number[]): Promise<void> {
  const step = 2 * MAX_ITEMS;
  const starts = Array.from({ length: Math.ceil(ranges.length / step) }, (_, at) => at * step);
  return forEachPaced(starts, (start) => writeRemovals(out, ranges.slice(start, start + step)));
}

export function readRemovals(
  data: Buffer,
  start: number,
  end: number,
  visit: (first: number, last: number) => void,
): void {
  for (let at = start + HEADER; at < end; at += RANGE) {
    visit(getUint48(data, at), getUint48(data, at + 6));
  }
}

export function writeAnnotations(
  out: RecordBuffer,
  annotations: Iterable<readonly [position: number, Annotation]>,
): void {
  let count = 0;
  for (const [position, { version, deliveries, notBefore }] of annotations) {
    if (count++ % MAX_ITEMS === 0) out.begin(ANNOTATIONS, 0);
    out.reserve(ANNOTATION);
    const { data, at } = out;
    setUint48(data, at, position);
    setUint32(data, at + 6, version);
    data.writeDoubleLE(deliveries, at + 10);
    data.writeDoubleLE(notBefore, at + 18);
    out.at += ANNOTATION;
  }
  out.end();
}

/** Yields while it writes, as a segment may have too many annotations for one turn. */
export async function writeAnnotationsPaced(
  out: RecordBuffer,
  annotations: Iterable<[position: number, Annotation]>,
): Promise<void> {
  const batch: [position: number, Annotation][] = [];
  await forEachPaced(annotations, (one) => {
    if (batch.push(one) === MAX_ITEMS) writeAnnotations(out, batch.splice(0));
  });
  writeAnnotations(out, batch);
}

export function readAnnotations(
  data: Buffer,
  start: number,
  end: number,
  visit: (position: number, annotation: Annotation) => void,
): void {
  for (let at = start + HEADER; at < end; at += ANNOTATION) {
    const version = getUint32(data, at + 6);
    const deliveries = data.readDoubleLE(at + 10);
    const notBefore = data.readDoubleLE(at + 18);
    visit(getUint48(data, at), annotationOf(version, deliveries, notBefore));
  }
}
