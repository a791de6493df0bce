import { isOutOfSpace } from '../files/disk.js';
import type { Folder } from '../files/folder.js';

/** Ends the name of an empty file that stands for a deleted segment, which the manifest still lists. */
export const TOMBSTONE = '.deleted';

export const tombstoneOf = (segmentFile: string): string =>
  segmentFile.replace(/\.segment$/, TOMBSTONE);

/** Deletes a segment without needing free space, and leaves proof that it was on purpose. */
export async function replaceByTombstone(folder: Folder, file: string): Promise<void> {
  const tombstone = tombstoneOf(file);
  // An earlier attempt may have got half-way.
  if (await folder.has(file)) {
    await folder.rename(file, tombstone).catch(async (error) => {
      // Even a rename can need a block, so free the file's own blocks first.
      if (!isOutOfSpace(error)) throw error;
      await folder.makeEmpty(file);
      await folder.rename(file, tombstone);
    });
  }
  await folder.sync();
  if (await folder.has(tombstone)) await folder.makeEmpty(tombstone);
}
