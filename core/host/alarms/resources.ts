import { readdir, readFile, statfs } from 'node:fs/promises';
import type { Resources } from '../../contracts/host.js';

export async function freeSpace(directory: string): Promise<number> {
  const { bavail, bsize } = await statfs(directory);
  return bavail * bsize;
}

/** Measures the process. The counts of files come from Linux, and are 0 elsewhere. */
export async function measureResources(
  directory: string,
  alarms: readonly string[],
  watermarks: { readonly memory: number; readonly disk: number },
): Promise<Resources> {
  const [free, descriptors, limits] = await Promise.all([
    freeSpace(directory),
    readdir('/proc/self/fd').catch(() => []),
    readFile('/proc/self/limits', 'utf8').catch(() => ''),
  ]);
  const raised = (resource: string): boolean => alarms.some((reason) => reason.includes(resource));
  return {
    uptime: Math.round(process.uptime() * 1000),
    memory: {
      used: process.memoryUsage.rss(),
      limit: watermarks.memory,
      alarm: raised('memory'),
    },
    disk: { free, limit: watermarks.disk, alarm: raised('disk') },
    files: {
      open: descriptors.length,
      limit: Number(/^Max open files +(\d+)/m.exec(limits)?.[1] ?? 0),
    },
  };
}
