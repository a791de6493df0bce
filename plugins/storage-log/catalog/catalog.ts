import { type CatalogChange, forEachPaced, type Logger, SerialQueue } from 'warrenmq';
import { byteLength } from '../files/disk.js';
import type { Folder } from '../files/folder.js';
import type { Quarantine } from '../files/quarantine.js';
import { CATALOG, encodeCommit, noteLastCommit } from './commits.js';
import { type CatalogContents, readCatalog } from './contents.js';
import { LiveSize } from './live-size.js';
import type { Row, StoredRows } from './stored-rows.js';

/** A rewritten file has commits of about this many characters. */
const COMMIT_SIZE = 64 * 1024;
/** The file is rewritten when it has doubled, and grown by at least this much. */
const MIN_GROWTH = 256 * 1024;
/** A rewrite holds up commits. Above this size, it also waits until half the file is dead. */
const LARGE_FILE = 2 * 1024 * 1024;

/** The catalog, as a file that commits are appended to. Its rows are not kept in memory. */
export class FileCatalog {
  /** The number of the last commit that is known to be durable. */
  durable = 0;
  private commits = 0;
  private size = 0;
  private rewriteAbove = 0;
  /**
   * Set after a failure or a rewrite: the file may end in garbage, or its name may not be durable.
   */
  private needsRepair = true;
  /** Whether the last commit has changes, and so should be followed by an empty one. */
  private needsClosingCommit = false;
  private live = new LiveSize();
  private readonly writes = new SerialQueue();

  constructor(
    private readonly folder: Folder,
    private readonly quarantine: Quarantine,
    private readonly logger: Logger,
  ) {}

  /** Makes the file of a new storage. */
  create(): Promise<void> {
    return this.rewrite([]);
  }

  /**
   * Continues the file that was read. If it has lost changes, `salvageAfter` is the last commit
   * known to have been made, and the file is rewritten with higher numbers. Returns the rows,
   * which must be read before the next commit.
   */
  async open(contents: CatalogContents, salvageAfter?: number): Promise<StoredRows> {
    const { rows, live, commits, lastStart, size, damages } = contents;
    this.live = live;
    for (const damage of damages) await this.quarantine.add(damage);
    if (salvageAfter !== undefined) {
      this.commits = Math.max(commits, salvageAfter);
      this.durable = this.commits;
      this.size = size;
      return this.repair(rows);
    }
    await this.folder.adopt(CATALOG, lastStart, size);
    await this.folder.sync();
    this.commits = commits;
    this.size = size;
    await this.noteDurable();
    this.rewriteAbove = 2 * this.liveBytes + MIN_GROWTH;
    return damages.length > 0 ? this.repair(rows) : rows;
  }

  commit(changes: readonly CatalogChange[]): Promise<void> {
    const committed = this.writes.run(() => this.append(changes));
    // The caller does not wait for the compaction, but the next commit does.
    this.writes.run(() => committed.then(() => this.compactIfDue())).catch(() => {});
    return committed;
  }

  async close(): Promise<void> {
    await this.writes.idle;
    // Add an empty commit, so that damage to the last real one is not taken for a torn write.
    if (this.needsClosingCommit) await this.append([]).catch((error) => this.warn(error));
  }

  /** Each row is stored twice. */
  private get liveBytes(): number {
    return 2 * this.live.estimate;
  }

  private async repair(rows: StoredRows): Promise<StoredRows> {
    await this.rewrite(rows.batches()).catch((error) => this.warn(error));
    return (await readCatalog(this.folder)).rows;
  }

  private async append(changes: readonly CatalogChange[]): Promise<void> {
    const parts = encodeCommit(this.commits + 1, changes);
    await this.folder.using(CATALOG, 'update', async (file) => {
      if (this.needsRepair) {
        await this.folder.sync();
        await file.truncate(this.size);
        await file.sync();
      }
      this.needsRepair = true;
      await file.write(parts, this.size);
      await file.sync();
    });
    this.needsRepair = false;
    this.needsClosingCommit = changes.length > 0;
    this.commits++;
    this.size += byteLength(parts);
    this.live.apply(changes);
    await this.noteDurable();
  }

  private noteDurable(): Promise<void> {
    this.durable = this.commits;
    return noteLastCommit(this.folder, this.durable);
  }

  private async compactIfDue(): Promise<void> {
    if (this.size <= this.rewriteAbove) return;
    if (this.size > LARGE_FILE && this.size < 2 * this.liveBytes) return;
    this.rewriteAbove = this.size + Math.max(MIN_GROWTH, this.size / 4);
    try {
      const { rows, commits, damages, incomplete } = await readCatalog(this.folder, this.size);
      for (const damage of damages) await this.quarantine.add(damage);
      if (incomplete || commits !== this.commits) throw new Error('part of it is lost to damage');
      await this.rewrite(rows.batches());
    } catch (error) {
      this.warn(error as Error);
    }
  }

  private async rewrite(batches: Iterable<readonly Row[]>): Promise<void> {
    let { commits } = this;
    let size = 0;
    await this.folder.replace(CATALOG, async (file) => {
      const write = async (changes: readonly CatalogChange[]): Promise<void> => {
        const parts = encodeCommit(++commits, changes, size === 0);
        await file.write(parts, size);
        size += byteLength(parts);
      };
      await forEachPaced(inCommits(batches), (changes) => changes && write(changes));
    });
    this.commits = commits;
    this.size = size;
    this.rewriteAbove = 2 * size + MIN_GROWTH;
    this.needsRepair = true;
    this.needsClosingCommit = false;
    await this.folder.sync();
    await this.noteDurable();
  }

  private warn({ message }: Error): void {
    this.logger.warn(`${this.folder.pathOf(CATALOG)} cannot be tidied: ${message}`);
  }
}

/**
 * Groups the rows into commits. The last is empty, and proves that the others were complete. It
 * also yields after each batch, so that the caller can pause where few rows are left.
 */
function* inCommits(batches: Iterable<readonly Row[]>): Generator<Row[] | undefined> {
  let changes: Row[] = [];
  let size = 0;
  for (const rows of batches) {
    for (const row of rows) {
      changes.push(row);
      size += row[0].length + row[1].length;
      if (size < COMMIT_SIZE) continue;
      yield changes;
      changes = [];
      size = 0;
    }
    yield undefined;
  }
  if (changes.length > 0) yield changes;
  yield [];
}
