// The compressions of sub-batches, in the framed formats that RabbitMQ's clients write. The chunk
// has a checksum, so those of the frames are not verified.

import { promisify } from 'node:util';
import { gunzip, gunzipSync } from 'node:zlib';
import { Input, MAX_BYTES, Output, tooLarge } from './buffers.js';
import { lz4 } from './lz4.js';
import { snappy } from './snappy.js';
import { zstd } from './zstd.js';

/** zlib cannot be paused, so a batch that is larger than this, in either form, goes to a thread. */
const MAX_GZIP_BYTES_AT_ONCE = 256 * 1024;
const THREAD_CHUNK_BYTES = 256 * 1024;

/** The size so far, or work for another thread, which must be done before the next step. */
export type Step = number | (() => Promise<void>);

function* gzip(data: Buffer): Generator<Step, Buffer> {
  try {
    const maxOutputLength = MAX_GZIP_BYTES_AT_ONCE;
    if (data.length <= maxOutputLength) return gunzipSync(data, { maxOutputLength });
  } catch (error) {
    if (!(error instanceof RangeError)) throw error;
  }
  let result!: Buffer | Error;
  yield async () => {
    const options = { maxOutputLength: MAX_BYTES, chunkSize: THREAD_CHUNK_BYTES };
    result = await promisify(gunzip)(data, options).catch((error: Error) => error);
  };
  if (Buffer.isBuffer(result)) return result;
  throw result instanceof RangeError ? tooLarge() : result;
}

const Compression = { none: 0, gzip: 1 } as const;
const DECODERS = new Map([
  [2, snappy],
  [3, lz4],
  [4, zstd],
]);

/** Works in short steps. Throws if the data is damaged or too large. */
export function* decompress(compression: number, data: Buffer): Generator<Step, Buffer> {
  if (compression === Compression.none) return data;
  if (compression === Compression.gzip) return yield* gzip(data);
  const decode = DECODERS.get(compression);
  if (!decode) throw new Error(`its compression, ${compression}, is unknown`);
  const output = new Output();
  for (const _ of decode(new Input(data), output)) yield output.bytes.length;
  return output.bytes;
}
