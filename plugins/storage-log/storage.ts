import type { Logger, Storage } from 'warrenmq';
import * as z from 'zod';
import { FileCatalog } from './catalog/catalog.js';
import type { Disk } from './files/disk.js';
import { Quarantine } from './files/quarantine.js';
import { holdsStorage, logFolder, storageFolder, writeFormat } from './layout.js';
import { SegmentedLog } from './log/log.js';
import { logSettings } from './log/settings.js';

export const storageOptions = logSettings.extend({
  /** Starts even though part of the topology is lost to damage. */
  salvage: z.boolean().default(false),
});

export type StorageOptions = z.infer<typeof storageOptions>;

/** Opens the storage in a data directory, which the caller has locked. */
export async function openStorage(
  disk: Disk,
  dataDirectory: string,
  settings: StorageOptions,
  logger: Logger,
): Promise<Storage> {
  const folder = storageFolder(disk, dataDirectory);
  const quarantine = new Quarantine(folder.child('set-aside'), logger);
  const catalog = new FileCatalog(folder, quarantine, logger, settings.salvage);
  if (!(await holdsStorage(folder))) {
    await folder.create();
    // The data directory itself may be only moments old.
    await folder.anchor();
    await catalog.create();
    await writeFormat(folder);
  }
  return {
    catalog,
    openLog: (name, events) =>
      SegmentedLog.open(logFolder(folder, name), events, { settings, quarantine, logger }),
    close: () => catalog.close(),
  };
}
