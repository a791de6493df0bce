import { existsSync } from 'node:fs';
import { rename, rm } from 'node:fs/promises';
import { type Plugin, stopServing } from 'warrenmq';
import { inspectStorage, isUsed } from './audit.js';
import { localDisk } from './files/disk.js';
import { fencedDisk } from './files/fenced-disk.js';
import { DirectoryLock, isLocked } from './files/lock.js';
import { CREATED_MARKER, storageFolder } from './layout.js';
import { type StorageOptions, storageOptions } from './options.js';
import { FileStorage } from './storage.js';

/** Renames the folder first, so that a crash cannot leave half a storage for the next start. */
async function eraseStorage(dataDirectory: string): Promise<void> {
  const { path, parent } = storageFolder(localDisk, dataDirectory);
  const erased = `${path}.erased`;
  await rm(erased, { recursive: true, force: true });
  const lock = existsSync(path) ? await DirectoryLock.acquire(path) : undefined;
  try {
    await parent.remove(CREATED_MARKER);
    await parent.sync();
    if (lock) await rename(path, erased);
  } finally {
    lock?.release();
  }
  await rm(erased, { recursive: true, force: true });
}

export default {
  name: 'storage-log',
  description: 'Keeps the topology and messages on disk, in an append-only log',
  provides: 'storage',
  options: storageOptions,

  async setup(ctx, options) {
    const { dataDirectory } = ctx.node;
    if (dataDirectory === undefined) {
      throw new Error("it needs a data directory: set 'data', or use 'storage-memory'");
    }
    const lock = await DirectoryLock.acquire(storageFolder(localDisk, dataDirectory).path);
    ctx.defer(() => lock.release());
    const disk = fencedDisk(localDisk, () => lock.verify());
    const storage = await FileStorage.open(
      disk,
      dataDirectory,
      options,
      ctx.log,
      ctx.memory,
      lock.tookOver,
    );
    ctx.storage(storage);
    void lock.lost.promise.then(({ message }) => {
      storage.failure = `${message}; this node serves no clients until it is restarted`;
      stopServing(ctx, storage.failure);
    });
  },

  async inspect(dataDirectory) {
    const { path } = storageFolder(localDisk, dataDirectory);
    if (await isLocked(path)) return [`${path} is in use by a running node, so it was not checked`];
    return inspectStorage(localDisk, dataDirectory);
  },
  erase: eraseStorage,
  holdsData: (dataDirectory) => isUsed(storageFolder(localDisk, dataDirectory)),
} satisfies Plugin<StorageOptions>;
