import { existsSync } from 'node:fs';
import { rename, rm } from 'node:fs/promises';
import { localDisk } from './files/disk.js';
import { storageFolder } from './layout.js';

/** The folder is renamed first, so that a kill half-way leaves no half of a storage to start from. */
export async function eraseStorage(dataDirectory: string): Promise<void> {
  const { path } = storageFolder(localDisk, dataDirectory);
  const doomed = `${path}.erased`;
  await rm(doomed, { recursive: true, force: true });
  if (!existsSync(path)) return;
  await rename(path, doomed);
  await rm(doomed, { recursive: true });
}
