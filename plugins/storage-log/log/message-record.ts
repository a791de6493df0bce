import { copyBytes, Message, readName } from 'warrenmq';
import {
  getUint16,
  getUint32,
  getUint48,
  HEADER,
  isIntact,
  kindOf,
  lengthOf,
  setUint16,
  setUint32,
  setUint48,
} from '../files/framing.js';
import type { RecordBuffer } from '../files/record-buffer.js';
import type { Entries } from './entries.js';
import { MESSAGE } from './records.js';

// A message record holds the message's length (4 bytes), its body's size (4), its priority (2),
// the message, and then a target for each entry that shares it. A target is a position (6), flags
// (1), the owner's length (2), the owner and, if a flag says so, a deadline (8).
const BODY_SIZE = HEADER + 4;
const PRIORITY = HEADER + 8;
const CONTENT = HEADER + 10;
const NO_PRIORITY = 0xffff;

const FLAGS = 6;
const OWNER_LENGTH = 7;
const OWNER = 9;
const DURABLE = 1;
const HAS_DEADLINE = 2;

/** A copy of a longer message would double its memory, and other clients would wait for it. */
const MAX_COPIED_BYTES = 64 * 1024;

/** Opens a record for the message. It stays open for its targets. */
export function beginMessage(
  out: RecordBuffer,
  message: Message,
  priority: number | undefined,
): void {
  const length = message.end - message.start;
  const isCopied = length <= MAX_COPIED_BYTES;
  out.begin(MESSAGE, CONTENT - HEADER + (isCopied ? length : 0));
  const { data } = out;
  const start = out.at - HEADER;
  setUint32(data, start + HEADER, length);
  setUint32(data, start + BODY_SIZE, message.bodySize);
  setUint16(data, start + PRIORITY, priority ?? NO_PRIORITY);
  out.at = start + CONTENT;
  if (isCopied) out.at = copyBytes(message.data, message.start, message.end, data, out.at);
  else out.attach(message.data.subarray(message.start, message.end));
}

export function addTarget(
  out: RecordBuffer,
  position: number,
  owner: string,
  durable: boolean,
  deadline: number,
): void {
  out.reserve(OWNER + 3 * owner.length + 8);
  const { data, at } = out;
  const ownerLength = writeText(data, at + OWNER, owner);
  setUint48(data, at, position);
  data[at + FLAGS] = (durable ? DURABLE : 0) | (deadline === Infinity ? 0 : HAS_DEADLINE);
  setUint16(data, at + OWNER_LENGTH, ownerLength);
  out.at += OWNER + ownerLength;
  if (deadline !== Infinity) out.at = data.writeDoubleLE(deadline, out.at);
}

/** For a short ASCII text, a loop is several times quicker than a call into the runtime. */
function writeText(data: Buffer, at: number, text: string): number {
  for (let index = 0; index < text.length; index++) {
    const code = text.charCodeAt(index);
    if (code > 0x7f) return data.write(text, at);
    data[at + index] = code;
  }
  return text.length;
}

// These take the start of a record.

export const firstTarget = (data: Buffer, start: number): number =>
  start + CONTENT + getUint32(data, start + HEADER);

/** Whether targets fill the rest of the record, with positions that rise from above `floor`. */
export function hasValidTargets(data: Buffer, start: number, end: number, floor: number): boolean {
  let at = firstTarget(data, start);
  for (let last = floor; at < end; at = nextTarget(data, at)) {
    const position = positionOf(data, at);
    if (position <= last) return false;
    last = position;
  }
  return at === end;
}

/** Whether a whole and undamaged message record starts here. */
export const isIntactMessage = (data: Buffer, start: number, salt: number): boolean =>
  isIntact(data, start, salt) &&
  kindOf(data, start) === MESSAGE &&
  hasValidTargets(data, start, start + lengthOf(data, start), 0);

/** The target for this position, searching a record from its target `from`; -1 if there is none. */
export function findTarget(data: Buffer, start: number, from: number, position: number): number {
  const end = start + lengthOf(data, start);
  let at = from;
  while (at < end && positionOf(data, at) < position) at = nextTarget(data, at);
  return at < end && positionOf(data, at) === position ? at : -1;
}

/** Adds an entry for each target of a record that lies at `offset` in its file. */
export function addTargets(
  entries: Entries,
  data: Buffer,
  start: number,
  end: number,
  offset: number,
): void {
  for (let at = firstTarget(data, start); at < end; at = nextTarget(data, at)) {
    addEntry(entries, data, start, at, offset);
  }
  entries.end = offset + end - start;
}

export function addEntry(
  entries: Entries,
  data: Buffer,
  start: number,
  target: number,
  offset: number,
): void {
  entries.add(
    positionOf(data, target),
    offset,
    ownerOf(data, target),
    bodySizeOf(data, start),
    priorityOf(data, start),
    deadlineOf(data, target),
    isDurable(data, target),
  );
}

/** Absent if the bytes are no message. */
export function messageOf(data: Buffer, start: number): Message | undefined {
  try {
    return Message.decode(data, start + CONTENT, firstTarget(data, start));
  } catch {
    return undefined;
  }
}

export const bodySizeOf = (data: Buffer, start: number): number =>
  getUint32(data, start + BODY_SIZE);

export function priorityOf(data: Buffer, start: number): number | undefined {
  const priority = getUint16(data, start + PRIORITY);
  return priority === NO_PRIORITY ? undefined : priority;
}

// These take the start of a target.

export const positionOf = getUint48;

export const isDurable = (data: Buffer, at: number): boolean => (data[at + FLAGS]! & DURABLE) !== 0;

export const ownerOf = (data: Buffer, at: number): string =>
  readName(data, at + OWNER, ownerEnd(data, at));

const ownerEnd = (data: Buffer, at: number): number =>
  at + OWNER + getUint16(data, at + OWNER_LENGTH);

export const deadlineOf = (data: Buffer, at: number): number =>
  data[at + FLAGS]! & HAS_DEADLINE ? data.readDoubleLE(ownerEnd(data, at)) : Infinity;

export const nextTarget = (data: Buffer, at: number): number =>
  ownerEnd(data, at) + (data[at + FLAGS]! & HAS_DEADLINE ? 8 : 0);
