import { CATALOG, type CatalogContents } from './catalog/commits.js';
import type { Folder } from './files/folder.js';
import { KEEP_ORPHANS, logFolders } from './layout.js';
import { Ending } from './log/records.js';
import { replay } from './log/replay.js';
import { Survey } from './log/survey.js';

/**
 * Format 1 does not record how long its catalog should be, but its log gives most cuts away. Returns
 * what speaks for one, if anything does.
 */
export async function doubtFormat1Catalog(
  folder: Folder,
  catalog: CatalogContents,
): Promise<string | undefined> {
  if (await folder.has(KEEP_ORPHANS)) return undefined;
  // Every commit, as a crash may leave messages of a queue whose deletion is in it.
  const history = await folder.read(CATALOG, 0, catalog.size);
  for (const log of await logFolders(folder)) {
    const survey = await Survey.of(log);
    const { ending, progress } = survey;
    // A clean stop ends the catalog with an empty commit, if it has changed since the start.
    if (ending === Ending.log && progress.epoch > 0) {
      const neverCrashed = progress.doubtfulBelow === 0;
      const unfinished = catalog.endsMidCommit || (neverCrashed && !catalog.endsEmpty);
      const emptied = catalog.rows.size === 0 && progress.nextPosition > 1;
      if (unfinished || emptied) return 'is cut short, though the stop was clean';
    }
    for (const owner of await ownersIn(survey)) {
      if (!history.includes(owner.split('/', 1)[0]!)) {
        return `is cut short or out of date: ${log.path} has messages of a queue that it lacks`;
      }
    }
  }
  return undefined;
}

async function ownersIn({ segments, progress }: Survey): Promise<Set<string>> {
  const owners = new Set<string>();
  const visit = (owner: string): void => void owners.add(owner);
  const job = { visit, stop: progress.nextPosition, doubtfulBelow: 0, verify: false };
  await replay(segments, { condemn: async () => {} }, job);
  return owners;
}
