import type { Folder } from '../files/folder.js';
import { claimedLength, HEADER, kindOf } from '../files/framing.js';
import type { Damage } from '../files/quarantine.js';
import { type Extent, scan } from '../files/scan.js';
import { CATALOG, changesOf, FIRST_COMMIT, numberOf, SALT } from './commits.js';
import { LiveSize } from './live-size.js';
import { RowFinder, type StoredRows } from './stored-rows.js';

export interface CatalogContents {
  readonly rows: StoredRows;
  readonly live: LiveSize;
  /** The number of the last commit, where its first intact copy starts, and where it ends. */
  readonly commits: number;
  readonly lastStart: number;
  readonly size: number;
  readonly damages: readonly Damage[];
  /** Whether a commit is missing altogether. */
  readonly incomplete: boolean;
  /** Whether the last commit has no changes, and whether the file ends within a record. */
  readonly endsEmpty: boolean;
  readonly endsMidCommit: boolean;
}

/** Reads the catalog file, or its first `limit` bytes, and changes nothing. */
export async function readCatalog(folder: Folder, limit?: number): Promise<CatalogContents> {
  const finder = new RowFinder();
  const live = new LiveSize();
  if (!(await folder.has(CATALOG))) {
    const ends = { lastStart: 0, size: 0, endsEmpty: false, endsMidCommit: false };
    return {
      rows: finder.rowsIn(folder),
      live,
      commits: 0,
      damages: [],
      incomplete: true,
      ...ends,
    };
  }
  return folder.using(CATALOG, 'read', async (file) => {
    /** The offsets of the commits whose predecessor is missing. */
    const breaks = new Set<number>();
    let commits = 0;
    let size = 0;
    let lastStart = 0;
    let lastLength = 0;
    let endsEmpty = false;
    const gaps = await scan(file, limit ?? file.size(), SALT, (data, start, end, offset) => {
      const number = numberOf(data, start);
      // An old commit in a wrong place must not undo those that followed it.
      if (number < commits) return false;
      size = offset + end - start;
      if (number === commits) return true;
      const first = commits === 0 && kindOf(data, start) === FIRST_COMMIT;
      if (number !== commits + 1 && !first) breaks.add(offset);
      commits = number;
      lastStart = offset;
      lastLength = end - start;
      const changes = changesOf(data, start, end);
      endsEmpty = changes.length === 0;
      finder.add(number, offset, size, changes);
      live.apply(changes);
      return true;
    });
    // The file is never without a commit, as it is created whole.
    const incomplete = breaks.size > 0 || commits === 0;
    const classify = (gap: Extent): Damage => {
      const damage = { folder, file: CATALOG, ...gap };
      if (breaks.has(gap.end) || commits === 0) {
        return { ...damage, problem: 'damaged; both copies of a change to the topology are lost' };
      }
      // Only the two copies of the last commit, or the one after it, can have been under way.
      if (gap.end < lastStart || gap.start < lastStart - lastLength) {
        return { ...damage, problem: 'damaged; a second copy makes up for it' };
      }
      return { ...damage, problem: 'an unfinished write, which is left out', torn: true };
    };
    const rest = file.size() - size;
    const header = Buffer.alloc(HEADER);
    await file.read(header, size);
    const endsMidCommit = rest > 0 && rest < Math.max(HEADER, claimedLength(header, 0, SALT));
    const damages = gaps.map(classify);
    const rows = finder.rowsIn(folder);
    return { rows, live, commits, lastStart, size, damages, incomplete, endsEmpty, endsMidCommit };
  });
}
