import type { Chunk, ChunkWrite, StreamChange } from 'warrenmq';
import {
  frame,
  frameParts,
  getUint32,
  getUint48,
  HEADER,
  isIntact,
  kindOf,
  setUint32,
  setUint48,
} from '../files/framing.js';

/** The first chunk of a write. It proves that all before it in the file had been synced. */
const FIRST_CHUNK = 9;
const FURTHER_CHUNK = 10;
const INDEX_ENTRY = 11;

// A chunk's record goes on with its changes to the map, as JSON, and then with its bytes.
const OFFSET = HEADER;
const TIME = OFFSET + 6;
const COUNT = TIME + 6;
const CHANGES_LENGTH = COUNT + 4;
const CHANGES = CHANGES_LENGTH + 4;

const POSITION = TIME + 6;
export const INDEX_ENTRY_LENGTH = POSITION + 6;

/** Where in its segment a chunk is. */
export interface IndexEntry {
  readonly offset: number;
  readonly time: number;
  readonly position: number;
}

/** What goes before a chunk's bytes in its record. The bytes are written without a copy. */
export function chunkHeader({ chunk, changes }: ChunkWrite, first: boolean, salt: number): Buffer {
  const json = changes ? JSON.stringify([...changes]) : '';
  const header = Buffer.allocUnsafe(CHANGES + Buffer.byteLength(json));
  setUint48(header, OFFSET, chunk.offset);
  setUint48(header, TIME, chunk.time);
  setUint32(header, COUNT, chunk.count);
  setUint32(header, CHANGES_LENGTH, header.length - CHANGES);
  if (json) header.write(json, CHANGES);
  frameParts(header, [chunk.bytes], first ? FIRST_CHUNK : FURTHER_CHUNK, salt);
  return header;
}

export const beginsWrite = (data: Buffer, start: number): boolean =>
  kindOf(data, start) === FIRST_CHUNK;

const bytesStart = (data: Buffer, start: number): number =>
  start + CHANGES + getUint32(data, start + CHANGES_LENGTH);

export const chunkAt = (data: Buffer, start: number, end: number): Chunk => ({
  offset: getUint48(data, start + OFFSET),
  count: getUint32(data, start + COUNT),
  time: getUint48(data, start + TIME),
  bytes: data.subarray(bytesStart(data, start), end),
});

export function changesAt(data: Buffer, start: number): StreamChange[] {
  const json = data.toString('utf8', start + CHANGES, bytesStart(data, start));
  return json ? JSON.parse(json) : [];
}

export function encodeIndex(entries: readonly IndexEntry[], salt: number): Buffer {
  const data = Buffer.allocUnsafe(entries.length * INDEX_ENTRY_LENGTH);
  for (const [index, { offset, time, position }] of entries.entries()) {
    const start = index * INDEX_ENTRY_LENGTH;
    setUint48(data, start + OFFSET, offset);
    setUint48(data, start + TIME, time);
    setUint48(data, start + POSITION, position);
    frame(data, start, start + INDEX_ENTRY_LENGTH, INDEX_ENTRY, salt);
  }
  return data;
}

/** The entry at the start of `data`, unless it is damaged. */
export function decodeIndexEntry(data: Buffer, salt: number): IndexEntry | undefined {
  if (!isIntact(data, 0, salt)) return undefined;
  return {
    offset: getUint48(data, OFFSET),
    time: getUint48(data, TIME),
    position: getUint48(data, POSITION),
  };
}
