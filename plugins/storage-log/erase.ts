import { existsSync } from 'node:fs';
import { rename, rm } from 'node:fs/promises';
import { localDisk } from './files/disk.js';
import { DirectoryLock } from './files/lock.js';
import { CREATED_MARKER, storageFolder } from './layout.js';

/** The folder is renamed first, so that a kill half-way leaves no half of a storage to start from. */
export async function eraseStorage(dataDirectory: string): Promise<void> {
  const { path, parent } = storageFolder(localDisk, dataDirectory);
  const doomed = `${path}.erased`;
  await rm(doomed, { recursive: true, force: true });
  const lock = existsSync(path) ? await DirectoryLock.acquire(path) : undefined;
  try {
    await parent.remove(CREATED_MARKER);
    await parent.sync();
    if (lock) await rename(path, doomed);
  } finally {
    lock?.release();
  }
  await rm(doomed, { recursive: true, force: true });
}
