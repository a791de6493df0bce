import fs from 'node:fs';
import { promisify } from 'node:util';

/** The offset, length and address of a direct read or write must be multiples of this. */
const BLOCK_BYTES = 4096;
/** For less, the further request to the disk costs more than the page cache does. */
const MIN_BYTES = 256 * 1024;
const WRITE_BUFFER_BYTES = 8 * 1024 * 1024;
/** A window of a segment, and the partial blocks at its ends. */
const READ_BUFFER_BYTES = (1024 + 64) * 1024;
const WASM_PAGE_BYTES = 64 * 1024;

declare const WebAssembly: { Memory: new (size: { initial: number }) => { buffer: ArrayBuffer } };

type Write<Result> = (parts: readonly Buffer[], offset: number) => Promise<Result>;

/** The two ways to write to one file. */
export interface BlockWriter {
  readonly blockBytes: number;
  /** Writes the first of these whole blocks past the page cache, and returns how many bytes. */
  readonly writeDirect: Write<number>;
  readonly writeCached: Write<void>;
}

const read = promisify(fs.read);
const write = promisify(fs.write);

/** Direct writes use this one at a time. */
let writeBuffer: Buffer | undefined;
let isWriting = false;
/** The callers limit how many reads run at once, and so the number of these. */
const spareReadBuffers: Buffer[] = [];
let supported = process.platform === 'linux';

/**
 * Writes at the end of a file, past the page cache, where finding and clearing new pages can take
 * longer than the disk does. If that is not possible, it uses `writeCached`. A sync must follow.
 */
export async function appendDirectly(
  file: number,
  parts: readonly Buffer[],
  offset: number,
  writeCached: Write<void>,
): Promise<void> {
  if (!supported || isWriting || byteLength(parts) < MIN_BYTES) return writeCached(parts, offset);
  writeBuffer ??= alignedBuffer(WRITE_BUFFER_BYTES);
  const descriptor = reopenDirect(file, fs.constants.O_WRONLY);
  if (descriptor === undefined) return writeCached(parts, offset);
  isWriting = true;
  try {
    await appendInBlocks(parts, offset, {
      blockBytes: BLOCK_BYTES,
      writeDirect: (blocks, at) => writeBlocks(descriptor, blocks, at),
      writeCached,
    });
  } finally {
    isWriting = false;
    fs.closeSync(descriptor);
  }
}

/**
 * Fills `target` past the page cache, and returns whether it has. If not, read through the cache,
 * which also reports a failure that is not particular to direct reads.
 */
export async function readDirectly(file: number, target: Buffer, offset: number): Promise<boolean> {
  const skipped = offset % BLOCK_BYTES;
  const needed = skipped + target.length;
  if (!supported || target.length < MIN_BYTES || needed > READ_BUFFER_BYTES) return false;
  const buffer = spareReadBuffers.pop() ?? alignedBuffer(READ_BUFFER_BYTES);
  if (!buffer) return false;
  const descriptor = reopenDirect(file, fs.constants.O_RDONLY);
  try {
    if (descriptor === undefined) return false;
    const length = Math.ceil(needed / BLOCK_BYTES) * BLOCK_BYTES;
    const { bytesRead } = await read(descriptor, buffer, 0, length, offset - skipped);
    if (bytesRead < needed) return false;
    buffer.copy(target, 0, skipped, needed);
    return true;
  } catch {
    return false;
  } finally {
    spareReadBuffers.push(buffer);
    if (descriptor !== undefined) fs.closeSync(descriptor);
  }
}

/**
 * Writes whole blocks directly. The partial blocks at both ends go through the page cache, so that
 * no block is written both ways, and so does what a direct write has left over.
 */
export async function appendInBlocks(
  parts: readonly Buffer[],
  offset: number,
  { blockBytes, writeDirect, writeCached }: BlockWriter,
): Promise<void> {
  const length = byteLength(parts);
  const blocksEnd = length - ((offset + length) % blockBytes);
  let done = (blockBytes - (offset % blockBytes)) % blockBytes;
  if (done > 0) await writeCached(slice(parts, 0, done), offset);
  while (done < blocksEnd) {
    const written = await writeDirect(slice(parts, done, blocksEnd), offset + done);
    done += written;
    if (written === 0 || written % blockBytes !== 0) break;
  }
  if (done < length) await writeCached(slice(parts, done, length), offset + done);
}

/** Only a WebAssembly memory has an aligned address. */
function alignedBuffer(bytes: number): Buffer | undefined {
  try {
    return Buffer.from(new WebAssembly.Memory({ initial: bytes / WASM_PAGE_BYTES }).buffer);
  } catch {
    supported = false;
    return undefined;
  }
}

/** It goes by the descriptor, as a node that takes the storage over gives the name to a copy. */
function reopenDirect(file: number, access: number): number | undefined {
  if (!supported) return undefined;
  try {
    return fs.openSync(`/proc/self/fd/${file}`, access | fs.constants.O_DIRECT);
  } catch (error) {
    const { code } = error as NodeJS.ErrnoException;
    if (code === 'EINVAL' || code === 'ENOENT') supported = false;
    return undefined;
  }
}

/** Writes as many of the blocks as fit in the aligned buffer, and returns how many bytes. */
async function writeBlocks(
  descriptor: number,
  blocks: readonly Buffer[],
  offset: number,
): Promise<number> {
  let length = 0;
  for (const part of blocks) length += part.copy(writeBuffer!, length);
  try {
    return (await write(descriptor, writeBuffer!, 0, length, offset)).bytesWritten;
  } catch (error) {
    const { code } = error as NodeJS.ErrnoException;
    // A file system may fail only direct writes, and the writer would then never recover.
    if (code !== 'ENOSPC') supported = false;
    if (code === 'EINVAL') return 0;
    // A write that follows might not report this failure again.
    throw error;
  }
}

export const byteLength = (parts: readonly Buffer[]): number =>
  parts.reduce((sum, part) => sum + part.length, 0);

/** The bytes `[start, end)` of the parts, taken as one run. */
function slice(parts: readonly Buffer[], start: number, end: number): Buffer[] {
  const found: Buffer[] = [];
  let at = 0;
  for (const part of parts) {
    if (at < end && at + part.length > start) {
      found.push(part.subarray(Math.max(0, start - at), end - at));
    }
    at += part.length;
  }
  return found;
}
