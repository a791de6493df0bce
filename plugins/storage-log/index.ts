import type { Plugin } from 'warrenmq';
import { eraseStorage } from './erase.js';
import { localDisk } from './files/disk.js';
import { inspectStorage } from './inspect.js';
import { openStorage, type StorageOptions, storageOptions } from './storage.js';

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
    ctx.storage(await openStorage(localDisk, dataDirectory, options, ctx.log));
  },

  inspect: (dataDirectory) => inspectStorage(localDisk, dataDirectory),
  erase: eraseStorage,
} satisfies Plugin<StorageOptions>;
