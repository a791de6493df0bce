import { crc32 } from 'node:zlib';

/** Up to this length, the tables below are faster than making a view and calling zlib. */
const MAX_TABLE_LENGTH = 320;

/** Eight tables of 256: the CRC of each byte, followed by no zero byte, by one, and so on. */
const TABLES = new Int32Array(8 * 256);
for (let index = 0; index < TABLES.length; index++) {
  const shorter = TABLES[index - 256];
  TABLES[index] =
    shorter === undefined
      ? ~crc32(Uint8Array.of(index), 0xffffffff)
      : TABLES[shorter & 255]! ^ (shorter >>> 8);
}

/** The last view is cached, because neighbouring records share a buffer. */
let viewed: Buffer | undefined;
let view: DataView;

/** The CRC of four bytes, followed by as many zero bytes as the table at `first` stands for. */
const ofWord = (word: number, first: number): number =>
  TABLES[first + 0x300 + (word & 255)]! ^
  TABLES[first + 0x200 + ((word >>> 8) & 255)]! ^
  TABLES[first + 0x100 + ((word >>> 16) & 255)]! ^
  TABLES[first + (word >>> 24)]!;

/** The CRC-32 of `data[start, end)`, going on from `initial`. It equals zlib's. */
export function checksum(data: Buffer, start: number, end: number, initial: number): number {
  if (end - start > MAX_TABLE_LENGTH) {
    return crc32(new Uint8Array(data.buffer, data.byteOffset + start, end - start), initial);
  }
  if (data !== viewed) view = new DataView(data.buffer, data.byteOffset, data.length);
  viewed = data;
  const words = view;
  let crc = ~initial;
  let at = start;
  for (; at + 8 <= end; at += 8) {
    crc = ofWord(crc ^ words.getInt32(at, true), 0x400) ^ ofWord(words.getInt32(at + 4, true), 0);
  }
  for (; at < end; at++) crc = TABLES[(crc ^ data[at]!) & 255]! ^ (crc >>> 8);
  return ~crc >>> 0;
}
