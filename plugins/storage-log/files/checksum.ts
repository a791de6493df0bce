import { crc32 } from 'node:zlib';

/** Up to this length, the call into zlib and the view that it needs cost more than the sum. */
const SHORT = 240;

/** Eight tables of 256: the CRC of each byte, followed by no zero byte, by one, and so on. */
const TABLES = new Int32Array(8 * 256);
for (let index = 0; index < TABLES.length; index++) {
  const shorter = TABLES[index - 256];
  TABLES[index] =
    shorter === undefined
      ? ~crc32(Uint8Array.of(index), 0xffffffff)
      : TABLES[shorter & 255]! ^ (shorter >>> 8);
}

/** The CRC-32 of `data[start, end)`, going on from `initial`. It equals zlib's. */
export function checksum(data: Buffer, start: number, end: number, initial: number): number {
  if (end - start > SHORT) {
    return crc32(new Uint8Array(data.buffer, data.byteOffset + start, end - start), initial);
  }
  let crc = ~initial;
  let at = start;
  for (; at + 8 <= end; at += 8) {
    crc =
      TABLES[0x700 | ((crc ^ data[at]!) & 255)]! ^
      TABLES[0x600 | (((crc >>> 8) ^ data[at + 1]!) & 255)]! ^
      TABLES[0x500 | (((crc >>> 16) ^ data[at + 2]!) & 255)]! ^
      TABLES[0x400 | ((crc >>> 24) ^ data[at + 3]!)]! ^
      TABLES[0x300 | data[at + 4]!]! ^
      TABLES[0x200 | data[at + 5]!]! ^
      TABLES[0x100 | data[at + 6]!]! ^
      TABLES[data[at + 7]!]!;
  }
  for (; at < end; at++) crc = TABLES[(crc ^ data[at]!) & 255]! ^ (crc >>> 8);
  return ~crc >>> 0;
}
