import type { Folder } from '../files/folder.js';
import { frame, getUint48, HEADER, isIntact, setUint48 } from '../files/framing.js';

export const LAST_COMMIT = 'last-commit';
const KIND = 8;
const SALT = 0x4c415354;
const SIZE = HEADER + 6;

/**
 * Notes a durable commit outside the catalog, so that a catalog which lacks it is known to be cut.
 * It is not synced, as that would double the cost of a commit. If a power cut takes it, the older
 * number in the manifest counts.
 */
export async function noteLastCommit(folder: Folder, number: number): Promise<void> {
  const record = Buffer.alloc(SIZE);
  setUint48(record, HEADER, number);
  frame(record, 0, SIZE, KIND, SALT);
  const write = (mode: 'update' | 'create'): Promise<void> =>
    folder.using(LAST_COMMIT, mode, (file) => file.write([record], 0));
  await write('update')
    .catch(() => write('create'))
    .catch(() => {});
}

/** The number that was noted, or 0. */
export async function readLastCommit(folder: Folder): Promise<number> {
  if (!(await folder.has(LAST_COMMIT))) return 0;
  const record = await folder.read(LAST_COMMIT, 0, SIZE);
  return isIntact(record, 0, SALT) ? getUint48(record, HEADER) : 0;
}
