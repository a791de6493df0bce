import { readFileSync } from 'node:fs';
import { readdir } from 'node:fs/promises';
import type { Resources } from '../../contracts/host.js';
import { freeSpace } from './disk-space.js';
import { residentSize } from './memory-use.js';

/** The limit can be changed while the process runs, so it is read again after this long. */
const LIMIT_FRESH_MS = 100;

const known = { limit: 0, staleAt: -Infinity };

/** The most file descriptors that the process may have, or 0 if the system does not say. */
export function descriptorLimit(): number {
  if (performance.now() < known.staleAt) return known.limit;
  known.staleAt = performance.now() + LIMIT_FRESH_MS;
  try {
    const limits = readFileSync('/proc/self/limits', 'utf8');
    known.limit = Number(/^Max open files +(\d+)/m.exec(limits)?.[1] ?? 0);
  } catch (error) {
    // With no descriptor to spare, the last reading stands. A report is slow, so it is made once.
    if ((error as NodeJS.ErrnoException).code !== 'ENOENT') return known.limit;
    const report = process.report.getReport() as {
      userLimits?: { open_files?: { soft: unknown } };
    };
    known.limit = Number(report.userLimits?.open_files?.soft) || 0;
    known.staleAt = Infinity;
  }
  return known.limit;
}

/** Measures the process. The count of open files comes from Linux, and is 0 elsewhere. */
export async function measureResources(
  directory: string,
  alarms: readonly string[],
  watermarks: { readonly memory: number; readonly disk: number },
): Promise<Resources> {
  const [free, descriptors] = await Promise.all([
    freeSpace(directory),
    readdir('/proc/self/fd').catch(() => []),
  ]);
  const raised = (resource: string): boolean => alarms.some((reason) => reason.includes(resource));
  return {
    uptime: Math.round(process.uptime() * 1000),
    memory: { used: residentSize(), limit: watermarks.memory, alarm: raised('memory') },
    disk: { free, limit: watermarks.disk, alarm: raised('disk') },
    files: { open: descriptors.length, limit: descriptorLimit() },
  };
}
