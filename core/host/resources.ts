import { readdir, readFile, statfs } from 'node:fs/promises';
import { totalmem } from 'node:os';
import type { Resources } from '../contracts/host.js';

/** Measures the process. The counts of files come from Linux, and are 0 elsewhere. */
export async function measureResources(
  directory: string,
  alarms: readonly string[],
): Promise<Resources> {
  const [{ bavail, bsize }, descriptors, limits] = await Promise.all([
    statfs(directory),
    readdir('/proc/self/fd').catch(() => []),
    readFile('/proc/self/limits', 'utf8').catch(() => ''),
  ]);
  const raised = (resource: string): boolean => alarms.some((reason) => reason.includes(resource));
  return {
    uptime: Math.round(process.uptime() * 1000),
    memory: {
      used: process.memoryUsage.rss(),
      limit: Math.min(totalmem(), process.constrainedMemory() || Infinity),
      alarm: raised('memory'),
    },
    disk: { free: bavail * bsize, limit: 0, alarm: raised('disk') },
    files: {
      open: descriptors.length,
      limit: Number(/^Max open files +(\d+)/m.exec(limits)?.[1] ?? 0),
    },
  };
}
