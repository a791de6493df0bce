import type { Logger, Storage } from 'warrenmq';
import * as z from 'zod';
import { audit, isUsed, lossOfFolder } from './audit.js';
import { FileCatalog } from './catalog/catalog.js';
import { CATALOG } from './catalog/commits.js';
import { LAST_COMMIT } from './catalog/last-commit.js';
import type { Disk } from './files/disk.js';
import type { Folder } from './files/folder.js';
import { Quarantine } from './files/quarantine.js';
import {
  CREATED_MARKER,
  KEEP_ORPHANS,
  logFolderName,
  logFolders,
  readFormat,
  storageFolder,
  writeFormat,
} from './layout.js';
import { SegmentedLog } from './log/log.js';
import { parseSegmentName } from './log/segment.js';
import { logSettings } from './log/settings.js';
import { Manifest, writeManifest } from './manifest.js';

export const storageOptions = logSettings.extend({
  /** Starts even though a file is missing, or part of the topology is lost. */
  salvage: z.boolean().default(false),
});

export type StorageOptions = z.infer<typeof storageOptions>;

/** A storage whose catalog is loaded. */
interface Loaded {
  readonly rows: Map<string, string>;
  readonly manifest: Manifest;
  /** The path of the file that asks for messages without a queue to be kept, if it is there. */
  readonly keepOrphans: string | undefined;
}

/**
 * Opens the storage in a data directory, which the caller has locked. `tookOver` says that the last
 * holder of the lock may only be frozen.
 */
export async function openStorage(
  disk: Disk,
  dataDirectory: string,
  settings: StorageOptions,
  logger: Logger,
  tookOver = false,
): Promise<Storage> {
  const folder = storageFolder(disk, dataDirectory);
  const quarantine = new Quarantine(folder.child('set-aside'), logger);
  const catalog = new FileCatalog(folder, quarantine, logger);

  let salvaged = false;

  const refuseUnlessSalvaging = (losses: readonly string[]): void => {
    if (losses.length > 0 && !settings.salvage) throw refusal(losses);
    for (const loss of losses) logger.error(`${loss}; 'salvage' accepts that`);
  };

  const load = async (): Promise<Loaded> => {
    if (tookOver) await detachOpenFiles(folder);
    const found = await audit(folder);
    refuseUnlessSalvaging(found.losses);
    // First of all, as from here on the catalog looks whole again.
    if (found.catalogInDoubt) await folder.makeEmpty(KEEP_ORPHANS).then(() => folder.sync());
    await catalog.open(found.catalog, found.catalogInDoubt ? found.commit : undefined);
    const manifest = new Manifest(folder, found.format, found.logs, () => catalog.durable, logger);
    // On a full disk this waits for a later start.
    await markCreated(folder.parent).catch(() => {});
    const keepOrphans = (await folder.has(KEEP_ORPHANS)) ? folder.pathOf(KEEP_ORPHANS) : undefined;
    salvaged = keepOrphans !== undefined;
    return { rows: found.catalog.rows, manifest, keepOrphans };
  };

  if (await isUsed(folder)) await readFormat(folder);
  else {
    refuseUnlessSalvaging(await lossOfFolder(folder));
    await create(folder, catalog);
  }

  // Not a part of `setup`, which has a time limit that a large storage would pass.
  let loading: Promise<Loaded> | undefined;
  const loaded = (): Promise<Loaded> => (loading ??= load());
  return {
    get salvaged() {
      return salvaged;
    },
    catalog: {
      async load() {
        const { rows } = await loaded();
        // The kernel keeps the only copy.
        const handedOver = [...rows];
        rows.clear();
        return handedOver;
      },
      commit: (changes) => catalog.commit(changes),
    },
    async openLog(name, events) {
      const { manifest, keepOrphans } = await loaded();
      const around = { settings, quarantine, logger, manifest, keepOrphans };
      return SegmentedLog.open(folder.child(logFolderName(name)), events, around);
    },
    async close() {
      await catalog.close();
      const opened = await loading?.catch(() => undefined);
      await opened?.manifest.save();
    },
  };
}

const MAX_LISTED_LOSSES = 10;

function refusal(losses: readonly string[]): Error {
  const others = losses.length - MAX_LISTED_LOSSES;
  const listed = losses.slice(0, MAX_LISTED_LOSSES);
  if (others > 0) listed.push(`and ${others} more, which 'warren check' lists`);
  return new Error(
    `${listed.join('; ')}. Restore the data directory from a backup, or start with what is left ` +
      "by setting 'salvage: true' for storage-log",
  );
}

async function create(folder: Folder, catalog: FileCatalog): Promise<void> {
  await folder.create();
  // The data directory itself may be only moments old.
  await folder.anchor();
  await folder.remove(LAST_COMMIT);
  await catalog.create();
  await writeManifest(folder, { commit: 0, logs: {} });
  await writeFormat(folder);
}

/** Call it only once the storage's own name is durable. */
async function markCreated(dataDirectory: Folder): Promise<void> {
  if (await dataDirectory.has(CREATED_MARKER)) return;
  await dataDirectory.makeEmpty(CREATED_MARKER);
  await dataDirectory.sync();
}

/**
 * A node that was frozen just before a write makes that write when it wakes. So the files that it
 * may have open are replaced by copies. If there is no room for those, the node must still start.
 */
async function detachOpenFiles(folder: Folder): Promise<void> {
  await folder.replaceByCopy(CATALOG).catch(() => {});
  for (const log of await logFolders(folder)) {
    const head = (await log.list()).filter(parseSegmentName).sort().at(-1);
    if (head) await log.replaceByCopy(head).catch(() => {});
  }
}
