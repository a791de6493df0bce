// The compressions of sub-batches, in the framed formats that RabbitMQ's clients write. The chunk
// has a checksum, so those of the frames are not verified.

import { gunzipSync } from 'node:zlib';
import { Input, MAX_BYTES, Output, tooLarge } from './buffers.js';
import { lz4 } from './lz4.js';
import { snappy } from './snappy.js';
import { zstd } from './zstd.js';

function gzip(data: Buffer): Buffer {
  try {
    return gunzipSync(data, { maxOutputLength: MAX_BYTES });
  } catch (error) {
    throw error instanceof RangeError ? tooLarge() : error;
  }
}

const Compression = { none: 0, gzip: 1 } as const;
const DECODERS = new Map([
  [2, snappy],
  [3, lz4],
  [4, zstd],
]);

/** Works in short steps, and yields the size so far. Throws if the data is damaged or too large. */
export function* decompress(compression: number, data: Buffer): Generator<number, Buffer> {
  if (compression === Compression.none) return data;
  if (compression === Compression.gzip) return gzip(data);
  const decode = DECODERS.get(compression);
  if (!decode) throw new Error(`its compression, ${compression}, is unknown`);
  const output = new Output();
  for (const _ of decode(new Input(data), output)) yield output.bytes.length;
  return output.bytes;
}
