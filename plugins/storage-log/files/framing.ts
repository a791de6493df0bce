import { checksum } from './checksum.js';

/**
 * Every file is a run of records: a checksum (4 bytes), the record's whole length (4), a guard of
 * that length (2), a kind (1) and the payload. Numbers are little-endian. The checksum and the
 * guard depend on the file's salt, so that a message body cannot pose as a record.
 */
export const HEADER = 11;
const LENGTH = 4;
const GUARD = 8;
const KIND = 10;

// Buffer's own methods check their arguments, which shows in a profile of the message path.
export const getUint16 = (data: Buffer, at: number): number => data[at]! | (data[at + 1]! << 8);

export const getUint32 = (data: Buffer, at: number): number =>
  (data[at]! | (data[at + 1]! << 8) | (data[at + 2]! << 16) | (data[at + 3]! << 24)) >>> 0;

/** A product is a double even if it is 0, and V8 would box each field that the result reaches. */
export function getUint48(data: Buffer, at: number): number {
  const high = getUint16(data, at + 4);
  return high === 0 ? getUint32(data, at) : getUint32(data, at) + high * 2 ** 32;
}

export function setUint16(data: Buffer, at: number, value: number): void {
  data[at] = value;
  data[at + 1] = value >>> 8;
}

export function setUint32(data: Buffer, at: number, value: number): void {
  setUint16(data, at, value);
  setUint16(data, at + 2, value >>> 16);
}

export function setUint48(data: Buffer, at: number, value: number): void {
  setUint32(data, at, value >>> 0);
  setUint16(data, at + 4, Math.floor(value / 2 ** 32));
}

/** A hash of the length. It lets a scan reject nearly every wrong offset without a checksum. */
const guard = (length: number, salt: number): number => Math.imul(length ^ salt, 0x9e3779b1) >>> 16;

export const kindOf = (data: Buffer, start: number): number => data[start + KIND]!;

export const lengthOf = (data: Buffer, start: number): number => getUint32(data, start + LENGTH);

/** Fills in the header of the record `data[start, end)`. */
export function frame(data: Buffer, start: number, end: number, kind: number, salt: number): void {
  const length = end - start;
  setUint32(data, start + LENGTH, length);
  setUint16(data, start + GUARD, guard(length, salt));
  data[start + KIND] = kind;
  setUint32(data, start, checksum(data, start + LENGTH, end, salt));
}

/** Fills in the header of a record that is written in parts: `head` and then the `rest`. */
export function frameParts(
  head: Buffer,
  rest: readonly Buffer[],
  kind: number,
  salt: number,
): void {
  const length = rest.reduce((sum, part) => sum + part.length, head.length);
  setUint32(head, LENGTH, length);
  setUint16(head, GUARD, guard(length, salt));
  head[KIND] = kind;
  const ofHead = checksum(head, LENGTH, head.length, salt);
  setUint32(
    head,
    0,
    rest.reduce((sum, part) => checksum(part, 0, part.length, sum), ofHead),
  );
}

/** The length of the record that seems to start here, or 0 if none does. */
export function claimedLength(data: Buffer, start: number, salt: number): number {
  const length = lengthOf(data, start);
  return length >= HEADER && getUint16(data, start + GUARD) === guard(length, salt) ? length : 0;
}

/** Whether a whole and undamaged record starts here. */
export function isIntact(data: Buffer, start: number, salt: number): boolean {
  const length = claimedLength(data, start, salt);
  if (length === 0 || start + length > data.length) return false;
  return getUint32(data, start) === checksum(data, start + LENGTH, start + length, salt);
}
