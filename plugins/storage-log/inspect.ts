import { CATALOG, readCatalog } from './catalog/commits.js';
import type { Disk } from './files/disk.js';
import { describeFlaw } from './files/quarantine.js';
import { holdsStorage, LOG_PREFIX, storageFolder } from './layout.js';
import { Survey } from './log/survey.js';

/** Checks every record in a data directory, changing nothing, and returns a line for each problem. */
export async function inspectStorage(disk: Disk, dataDirectory: string): Promise<string[]> {
  const folder = storageFolder(disk, dataDirectory);
  const problems: string[] = [];
  try {
    if (!(await holdsStorage(folder))) return [];
    const { flaws, incomplete } = await readCatalog(folder);
    for (const flaw of flaws) problems.push(describeFlaw(flaw));
    if (incomplete) problems.push(`${folder.pathOf(CATALOG)}: part of the topology is lost`);
    for (const name of await folder.list()) {
      if (!name.startsWith(LOG_PREFIX)) continue;
      const survey = await Survey.of(folder.child(name));
      for (const flaw of survey.flaws) problems.push(describeFlaw(flaw));
    }
  } catch (error) {
    problems.push((error as Error).message);
  }
  return problems;
}
