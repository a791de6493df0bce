import type { Log, LogEvents, Logger, Memory, Storage, StoredStream, StreamEvents } from 'warrenmq';
import { audit, isUsed, lossOfFolder } from './audit.js';
import { FileCatalog } from './catalog/catalog.js';
import { CATALOG, LAST_COMMIT } from './catalog/commits.js';
import type { StoredRows } from './catalog/stored-rows.js';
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
  streamFolderName,
  writeFormat,
} from './layout.js';
import { SegmentedLog } from './log/log.js';
import { parseSegmentName } from './log/segment.js';
import { Manifest, writeManifest } from './manifest.js';
import type { StorageOptions } from './options.js';
import { FileStreams } from './stream/streams.js';

/** A storage whose catalog is loaded. */
interface Loaded {
  readonly rows: StoredRows;
  readonly manifest: Manifest;
}

/** The storage in a data directory: one catalog, one manifest, and a folder for each log. */
export class FileStorage implements Storage {
  salvaged = false;
  failure: string | undefined;
  readonly catalog: Storage['catalog'] = {
    load: async () => (await this.loadOnce()).rows,
    commit: (changes) => this.catalogFile.commit(changes),
  };
  private readonly quarantine: Quarantine;
  private readonly catalogFile: FileCatalog;
  private readonly streams = new Map<string, FileStreams>();
  private loading: Promise<Loaded> | undefined;

  private constructor(
    private readonly folder: Folder,
    private readonly settings: StorageOptions,
    private readonly logger: Logger,
    private readonly memory: Memory,
    private readonly tookOver: boolean,
  ) {
    this.quarantine = new Quarantine(folder.child('set-aside'), logger);
    this.catalogFile = new FileCatalog(folder, this.quarantine, logger);
  }

  /** The caller holds the lock. `tookOver` means that its last holder may be frozen, not dead. */
  static async open(
    disk: Disk,
    dataDirectory: string,
    settings: StorageOptions,
    logger: Logger,
    memory: Memory,
    tookOver = false,
  ): Promise<FileStorage> {
    const folder = storageFolder(disk, dataDirectory);
    const storage = new FileStorage(folder, settings, logger, memory, tookOver);
    if (await isUsed(folder)) await readFormat(folder);
    else {
      storage.refuseUnlessSalvaging(await lossOfFolder(folder));
      await create(folder, storage.catalogFile);
    }
    return storage;
  }

  async openLog(name: string, events: LogEvents): Promise<Log> {
    const { folder, settings, quarantine, logger, memory } = this;
    const { manifest } = await this.loadOnce();
    const keepOrphans = this.salvaged ? folder.pathOf(KEEP_ORPHANS) : undefined;
    const shared = { settings, quarantine, logger, memory, manifest, keepOrphans };
    const streams = await FileStreams.load(
      folder.child(streamFolderName(name)),
      shared,
      this.tookOver,
    );
    this.streams.set(name, streams);
    return SegmentedLog.open(folder.child(logFolderName(name)), streams, events, shared);
  }

  openStream(log: string, name: string, events: StreamEvents): StoredStream {
    return this.streams.get(log)!.open(name, events);
  }

  async close(): Promise<void> {
    await this.catalogFile.close();
    const loaded = await this.loading?.catch(() => undefined);
    await loaded?.manifest.save();
  }

  /** Not a part of `setup`, because loading a large storage would exceed its time limit. */
  private loadOnce(): Promise<Loaded> {
    this.loading ??= this.load();
    return this.loading;
  }

  private async load(): Promise<Loaded> {
    const { folder, catalogFile: catalog, logger } = this;
    if (this.tookOver) await detachOpenFiles(folder);
    const found = await audit(folder);
    this.refuseUnlessSalvaging(found.losses);
    // This must come first: once the catalog is open, it no longer shows that it lost changes.
    if (found.catalogInDoubt) await folder.makeEmpty(KEEP_ORPHANS).then(() => folder.sync());
    const rows = await catalog.open(found.catalog, found.catalogInDoubt ? found.commit : undefined);
    const manifest = new Manifest(folder, found.format, found.logs, () => catalog.durable, logger);
    // If the disk is full, a later start creates the marker.
    await markCreated(folder.parent).catch(() => {});
    this.salvaged = await folder.has(KEEP_ORPHANS);
    return { rows, manifest };
  }

  private refuseUnlessSalvaging(losses: readonly string[]): void {
    if (losses.length > 0 && !this.settings.salvage) throw refusal(losses);
    for (const loss of losses) this.logger.error(`${loss}; 'salvage' accepts that`);
  }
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
  await folder.syncAncestors();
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
 * may have open are replaced by copies. If the disk has no room for those, the node still starts.
 */
async function detachOpenFiles(folder: Folder): Promise<void> {
  await folder.replaceByCopy(CATALOG).catch(() => {});
  for (const log of await logFolders(folder)) {
    const head = (await log.list()).filter(parseSegmentName).sort().at(-1);
    if (head) await log.replaceByCopy(head).catch(() => {});
  }
}
