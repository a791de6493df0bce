import type { CatalogChange, Log, Storage, StoredStream } from '../../contracts/index.js';
import { change, UNFINISHED_RESTORE } from '../../kernel/store/catalog.js';
import { decodeRow } from '../../kernel/store/catalog-row.js';
import { resourceOf } from '../../kernel/store/log-replayer.js';
import { MAIN_LOG } from '../../kernel/store/logs.js';
import { ACK_LEDGER, TRANSACTION_LEDGER } from '../../kernel/topology/transaction-journal.js';
import type { BackupRecord } from './records.js';

const ROWS_PER_COMMIT = 1024;
/** How much may wait to be written, and what an entry counts besides its message. */
const MAX_UNSYNCED_BYTES = 8 * 1024 * 1024;
const ENTRY_BYTES = 128;
/** Writes are awaited, so their failures need no other report. */
const NO_EVENTS = { congested() {}, failing() {}, grown() {} };
const [MARK] = change(UNFINISHED_RESTORE, 'logs');

/** The cluster that the storage is for. */
export interface TargetCluster {
  readonly plugin: string;
  readonly logs: readonly string[];
}

/**
 * Writes the records of a backup to a storage that no broker is using. The first commit marks the
 * catalog as unfinished, which stops any node from starting, and the last one takes the mark away.
 */
export class Restorer {
  private readonly shards: readonly string[];
  private readonly logs = new Map<string, Log>();
  private readonly logOfResource = new Map<string, string>();
  private readonly placed = { exchange: 0, queue: 0 };
  private rows: CatalogChange[] = [];
  private stream: StoredStream | undefined;
  private unsyncedBytes = 0;

  constructor(
    private readonly storage: Storage,
    private readonly cluster: TargetCluster | undefined,
  ) {
    this.shards = cluster?.logs.length ? cluster.logs : [MAIN_LOG];
  }

  /** `stored` is the storage's catalog: empty, or what an interrupted restore has left. */
  async restore(
    stored: ReadonlyMap<string, string>,
    records: AsyncIterable<readonly BackupRecord[]>,
  ): Promise<void> {
    const names = [...new Set([MAIN_LOG, ...this.shards])];
    try {
      if (stored.size > 0) await this.erase(stored);
      await this.storage.catalog.commit([change(UNFINISHED_RESTORE, 'logs', names)]);
      for (const name of names) this.logs.set(name, await this.storage.openLog(name, NO_EVENTS));
      for await (const batch of records) {
        for (const record of batch) {
          if (record.type === 'stream') await this.stream?.sync();
          this.write(record);
        }
        if (this.unsyncedBytes >= MAX_UNSYNCED_BYTES) await this.sync();
      }
      await this.sync();
    } catch (error) {
      await Promise.allSettled([...this.logs.values()].map((log) => log.close()));
      throw error;
    }
    await Promise.all([...this.logs.values()].map((log) => log.close()));
    await this.storage.catalog.commit([change('node', 'created', true), [MARK, null]]);
  }

  static isUnfinished(stored: ReadonlyMap<string, string>): boolean {
    return stored.has(MARK);
  }

  private async erase(stored: ReadonlyMap<string, string>): Promise<void> {
    const { storage } = this;
    for (const name of decodeRow(stored.get(MARK)!) as string[]) {
      const log = await storage.openLog(name, NO_EVENTS);
      try {
        await log.replay((_owner, { position }) => log.remove(position));
        for (const id of log.streams ?? []) await storage.openStream!(name, id, NO_EVENTS).delete();
      } finally {
        await log.close();
      }
    }
    this.rows = [...stored.keys()].filter((key) => key !== MARK).map((key) => [key, null]);
    await this.sync();
  }

  private write(record: BackupRecord): void {
    switch (record.type) {
      case 'row':
        this.writeRow(record.table, record.key, record.value);
        break;
      case 'entry': {
        const { owner, message, deadline, deliveries, notBefore } = record;
        // Only a lone node finishes a large transaction. Its commit had not been confirmed.
        if (this.cluster && owner.endsWith(`/${TRANSACTION_LEDGER}`)) break;
        // Its acks name positions, which a restore changes.
        if (owner.endsWith(`/${ACK_LEDGER}`)) break;
        const log = this.logs.get(this.logOfResource.get(resourceOf(owner))!)!;
        const position = log.append(owner, message, true, deadline);
        if (deliveries > 0 || notBefore > 0) log.annotate(position, deliveries, notBefore);
        this.unsyncedBytes += ENTRY_BYTES + message.end - message.start;
        break;
      }
      case 'stream':
        this.stream = this.storage.openStream!(
          this.logOfResource.get(record.queue)!,
          record.queue,
          NO_EVENTS,
        );
        this.stream.segmentBytes = record.segmentBytes;
        break;
      case 'chunk':
        this.stream!.append(record);
        this.unsyncedBytes += ENTRY_BYTES + record.bytes.length;
        break;
      case 'value':
        this.stream!.set(record.key, record.value);
    }
  }

  private writeRow(table: string, key: string, value: string): void {
    // What a cluster has noted about itself does not hold for another one.
    if (this.cluster && table.startsWith(`state/${this.cluster.plugin}/`)) return;
    this.unsyncedBytes += ENTRY_BYTES + value.length;
    if (table === 'exchange' || table === 'queue') {
      const log = this.shards[this.placed[table]++ % this.shards.length]!;
      this.logOfResource.set(key, log);
      this.rows.push(change(table, key, { ...(decodeRow(value) as object), log }));
      return;
    }
    if (table === 'vhost') this.logOfResource.set(key, MAIN_LOG);
    this.rows.push([change(table, key)[0], value]);
  }

  private async sync(): Promise<void> {
    while (this.rows.length > 0) {
      await this.storage.catalog.commit(this.rows.splice(0, ROWS_PER_COMMIT));
    }
    await Promise.all([...this.logs.values(), this.stream].map((one) => one?.sync()));
    this.unsyncedBytes = 0;
  }
}
