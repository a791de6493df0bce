import { audit, isUsed, lossOfFolder } from './audit.js';
import type { Disk } from './files/disk.js';
import { describeFlaw } from './files/quarantine.js';
import { logFolders, storageFolder } from './layout.js';
import { Survey } from './log/survey.js';

/** Checks every record in a data directory, changing nothing, and returns a line for each problem. */
export async function inspectStorage(disk: Disk, dataDirectory: string): Promise<string[]> {
  const folder = storageFolder(disk, dataDirectory);
  const problems: string[] = [];
  try {
    if (!(await isUsed(folder))) return await lossOfFolder(folder);
    const { losses, catalog, logs } = await audit(folder);
    for (const line of [...losses, ...catalog.flaws.map(describeFlaw)]) problems.push(line);
    for (const log of await logFolders(folder)) {
      const survey = await Survey.of(log, logs[log.name]);
      for (const flaw of survey.flaws) problems.push(describeFlaw(flaw));
    }
  } catch (error) {
    problems.push((error as Error).message);
  }
  return problems;
}
