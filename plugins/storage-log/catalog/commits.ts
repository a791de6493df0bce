import type { CatalogChange } from 'warrenmq';
import type { Folder } from '../files/folder.js';
import { frame, getUint48, HEADER, isIntact, setUint48 } from '../files/framing.js';

export const CATALOG = 'catalog';
const COMMIT = 5;
/** The first commit of a rewritten file. Its number goes on from those of the file that it replaces. */
export const FIRST_COMMIT = 6;
const CHANGES = HEADER + 6;
/** A fixed salt is safe: JSON has no zero byte, so no text in it can look like a record. */
export const SALT = 0x57415252;

/** A commit is its number and its changes as JSON. It is stored twice, to survive a bad byte. */
export function encodeCommit(
  number: number,
  changes: readonly CatalogChange[],
  first = false,
): Buffer[] {
  const json = JSON.stringify(changes);
  const record = Buffer.allocUnsafe(CHANGES + Buffer.byteLength(json));
  setUint48(record, HEADER, number);
  record.write(json, CHANGES);
  frame(record, 0, record.length, first ? FIRST_COMMIT : COMMIT, SALT);
  return [record, record];
}

export const numberOf = (data: Buffer, start: number): number => getUint48(data, start + HEADER);

export const changesOf = (data: Buffer, start: number, end: number): CatalogChange[] =>
  JSON.parse(data.toString('utf8', start + CHANGES, end));

export const LAST_COMMIT = 'last-commit';
const LAST_COMMIT_KIND = 8;
const LAST_COMMIT_SALT = 0x4c415354;
const LAST_COMMIT_SIZE = HEADER + 6;

/**
 * Records the number of a durable commit outside the catalog, so that a truncated catalog is
 * detected. It is not synced, as that would double the cost of a commit. If it is lost in a power
 * cut, the older number in the manifest is used.
 */
export async function noteLastCommit(folder: Folder, number: number): Promise<void> {
  const record = Buffer.alloc(LAST_COMMIT_SIZE);
  setUint48(record, HEADER, number);
  frame(record, 0, LAST_COMMIT_SIZE, LAST_COMMIT_KIND, LAST_COMMIT_SALT);
  const write = (mode: 'update' | 'create'): Promise<void> =>
    folder.using(LAST_COMMIT, mode, (file) => file.write([record], 0));
  await write('update')
    .catch(() => write('create'))
    .catch(() => {});
}

/** The number that was noted, or 0. */
export async function readLastCommit(folder: Folder): Promise<number> {
  if (!(await folder.has(LAST_COMMIT))) return 0;
  const record = await folder.read(LAST_COMMIT, 0, LAST_COMMIT_SIZE);
  return isIntact(record, 0, LAST_COMMIT_SALT) ? getUint48(record, HEADER) : 0;
}
