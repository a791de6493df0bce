import { execFile } from 'node:child_process';
import type { StatsFs } from 'node:fs';
import { statfs } from 'node:fs/promises';
import { promisify } from 'node:util';

/** The type of FUSE and of virtiofs, whose `bsize` is often 256 times the size of a block. */
const FUSE = 0x65735546;
const USUAL_BLOCK_SIZE = 4096;
const STAT_TIMEOUT_MS = 5000;
const ASK_AGAIN_MS = 60_000;

const blockSizes = new Map<string, Promise<number | undefined>>();

async function askForBlockSize(directory: string): Promise<number | undefined> {
  const { stdout } = await promisify(execFile)('stat', ['-f', '-c', '%S', '--', directory], {
    timeout: STAT_TIMEOUT_MS,
  });
  return Number(stdout) || undefined;
}

/**
 * Linux counts blocks in `frsize`; its `bsize` is only the best size for a transfer. Node 20 does
 * not report `frsize`, so the program `stat` is asked once for each directory.
 */
async function blockSize(directory: string, stats: StatsFs & { frsize?: number }): Promise<number> {
  const { frsize, bsize, type } = stats;
  if (frsize) return frsize;
  if (process.platform !== 'linux') return bsize;
  const key = `${type} ${bsize} ${directory}`;
  if (!blockSizes.has(key)) {
    const answer = askForBlockSize(directory).catch(() => {
      setTimeout(() => blockSizes.delete(key), ASK_AGAIN_MS).unref();
      return undefined;
    });
    blockSizes.set(key, answer);
  }
  // Without an answer, an alarm that comes early is better than one that never comes.
  return (await blockSizes.get(key)) ?? (type === FUSE ? Math.min(bsize, USUAL_BLOCK_SIZE) : bsize);
}

/** The bytes that may still be written to the file system of a directory. */
export async function freeSpace(directory: string): Promise<number> {
  const stats = await statfs(directory);
  return stats.bavail * (await blockSize(directory, stats));
}
