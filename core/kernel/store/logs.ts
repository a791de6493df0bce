import { LargeMap } from '../../collections/large-map.js';
import type { Logger } from '../../contracts/index.js';
import { BrokerError, invalid } from '../../message/errors.js';
import type { Receipt } from '../../message/receipt.js';
import { HookTable } from '../registry/hook-table.js';
import { Registries } from '../registry/registries.js';
import type { ClusterView } from '../runtime/cluster-view.js';
import { FlowControl } from '../runtime/flow-control.js';
import { CLUSTER, inject, LOGGER, perBroker } from '../runtime/injection.js';
import { Catalog } from './catalog.js';
import { KernelLedger, type Restorer } from './ledger.js';
import { LogReplayer, resourceOf } from './log-replayer.js';
import { LogStreams } from './log-streams.js';
import { OpenLog } from './open-log.js';
import type { KernelStream, StreamOwner } from './stream.js';

/** The log for the ledgers of vhosts. A lone node puts every new resource there too. */
export const MAIN_LOG = 'main';

/** A vhost, an exchange or a queue. */
export interface LedgerOwner {
  readonly kind?: string;
  readonly id: string;
  readonly log: string;
  readonly durable: boolean;
}

/** The logs that are open on this node, and their ledgers and streams. */
@perBroker()
export class Logs {
  private readonly logs = new Map<string, LogReplayer>();
  private readonly streams = new Map<string, LogStreams>();
  private readonly closing = new Map<string, Promise<unknown>>();
  /** The open ledgers of each resource that exists. */
  private readonly resources = new LargeMap<string, readonly KernelLedger[]>();

  constructor(
    @inject(Registries) private readonly registries: Registries,
    @inject(Catalog) private readonly catalog: Catalog,
    @inject(CLUSTER) private readonly cluster: ClusterView,
    @inject(FlowControl) private readonly flow: FlowControl,
    @inject(HookTable) private readonly hooks: HookTable,
    @inject(LOGGER) private readonly logger: Logger,
  ) {}

  has(name: string): boolean {
    return this.logs.has(name);
  }

  list(): { openLog: OpenLog; streams: LogStreams }[] {
    return [...this.logs].map(([name, { openLog }]) => ({
      openLog,
      streams: this.streams.get(name)!,
    }));
  }

  /** Opens a log. `opened` runs before anyone else can find it open. */
  async openLog(name: string, opened?: () => void): Promise<void> {
    if (this.closing.has(name)) await this.closing.get(name);
    if (this.logs.has(name)) return;
    const log = new OpenLog(name, this.flow, this.hooks);
    const storage = this.registries.storage.only!;
    await log.open(storage, this.logger);
    this.streams.set(name, new LogStreams(storage, log, this.flow, this.hooks, this.logger));
    this.logs.set(name, new LogReplayer(log, (id) => this.resources.has(id), this.logger));
    opened?.();
  }

  /** Closes a log. Until `closing` is done it is no longer here, but its ledgers can still write. */
  async closeLog(name: string, closing: () => Promise<void>): Promise<void> {
    const replayer = this.logs.get(name);
    if (!replayer) return;
    this.logs.delete(name);
    const streams = this.streams.get(name);
    this.streams.delete(name);
    const stopped = closing();
    streams?.close();
    const closed = Promise.all([replayer.stop(), stopped.finally(() => replayer.openLog.close())]);
    this.closing.set(name, Promise.allSettled([closed]));
    await closed.finally(() => this.closing.delete(name));
  }

  addResource({ id }: LedgerOwner): void {
    this.resources.set(id, []);
  }

  removeResource({ kind, id, log }: LedgerOwner): void {
    const ledgers = this.resources.get(id) ?? [];
    this.resources.delete(id);
    for (const ledger of ledgers) ledger.onClosed?.();
    // A vhost has the ledgers of its partitions in the shards too.
    for (const name of kind === 'vhost' ? this.logs.keys() : [log]) {
      const inLog = ledgers.filter(({ openLog }) => openLog.name === name);
      this.logs.get(name)?.removed(id, inLog);
    }
    const streams = this.streams.get(log);
    if (streams?.has(id)) void this.deleteStream(streams, id);
  }

  assertStreams({ label }: StreamOwner): void {
    if (this.registries.storage.only?.openStream) return;
    throw invalid(
      `${label} needs a storage that supports streams, such as storage-log; this node's does not`,
    );
  }

  /** The queue's log must be open on this node. */
  openStream(queue: LedgerOwner & StreamOwner): KernelStream {
    const stream = this.streams.get(queue.log)!.open(queue.id);
    stream.owner = queue;
    return stream;
  }

  /** The ledger of a resource on another node is never restored, and has a `failure`. */
  openLedger(resource: LedgerOwner, plugin: string | undefined, restorer: Restorer): KernelLedger {
    const owner = plugin === undefined ? resource.id : `${resource.id}/${plugin}`;
    const others = this.resources.get(resource.id);
    if (!others) throw invalid('the resource of a ledger must exist');
    if (others.some((ledger) => ledger.owner === owner && ledger.openLog.name === resource.log)) {
      throw new BrokerError('resource-locked', 'the ledger is open');
    }
    const log =
      this.logs.get(resource.log)?.openLog ?? new OpenLog(resource.log, this.flow, this.hooks);
    const { durable } = resource;
    const ledger = new KernelLedger(
      owner,
      log,
      durable,
      durable && this.cluster.clustered,
      restorer,
    );
    // A spread would reserve 17 slots for each queue.
    this.resources.set(resource.id, others.concat(ledger));
    return ledger;
  }

  restoreLedger(ledger: KernelLedger): void {
    this.logs.get(ledger.openLog.name)?.opened(ledger);
  }

  closeLedger(ledger: KernelLedger): void {
    const id = resourceOf(ledger.owner);
    const ledgers = this.resources.get(id);
    if (!ledgers?.includes(ledger)) return;
    const others = ledgers.filter((other) => other !== ledger);
    this.resources.set(id, others);
    if (ledger.openLog.log) this.logs.get(ledger.openLog.name)?.closed(ledger);
    ledger.restorer = undefined;
    ledger.onClosed?.();
  }

  hasLedgers({ id }: LedgerOwner): boolean {
    return Boolean(this.resources.get(id)?.length);
  }

  hasLedgerOf({ id }: LedgerOwner, plugin: string | undefined): boolean {
    const wanted = `${id}/${plugin}`;
    return this.resources.get(id)?.some(({ owner }) => owner === wanted) ?? false;
  }

  /** Closes the ledgers in a resource's own log: those of these plugins or, by default, all. */
  closeLedgers({ id, log }: LedgerOwner, plugins?: readonly string[]): void {
    for (const ledger of this.resources.get(id) ?? []) {
      if (ledger.openLog.name !== log) continue;
      if (plugins?.some((plugin) => ledger.owner === `${id}/${plugin}`) ?? true)
        this.closeLedger(ledger);
    }
  }

  /** Resolves once every ledger that was waiting, in one log or in all, has its entries. */
  async restore(name?: string): Promise<void> {
    for (const [other, replayer] of this.logs) {
      if (name !== undefined && other !== name) continue;
      this.streams.get(other)?.deleteOrphans((id) => this.resources.has(id));
      await replayer.restore();
    }
  }

  /**
   * Makes what `work` does all or nothing in each log. The receipt is held until the logs that it has
   * changed are durable, so a slow log delays only the work that uses it.
   */
  atomically(work: () => void, receipt: Receipt): void {
    const logs = [...this.logs.values()].map(({ openLog }) => openLog);
    const enter = (index: number): void => {
      const log = logs[index]?.log;
      if (log) log.atomically(() => enter(index + 1));
      else work();
    };
    const before = logs.map(({ changes }) => changes);
    enter(0);
    for (const [index, log] of logs.entries())
      if (log.changes !== before[index]) log.secure(receipt);
  }

  /** As `OpenLog.despiteFailure`, for the log of a lone node. */
  despiteFailure(work: () => void): void {
    const openLog = this.logs.get(MAIN_LOG)?.openLog;
    if (openLog) openLog.despiteFailure(work);
    else work();
  }

  async close(): Promise<void> {
    await Promise.all(this.closing.values());
    const logs = [...this.logs.values()];
    for (const replayer of logs) await replayer.stop();
    for (const streams of this.streams.values()) streams.close();
    await Promise.all(logs.map(({ openLog }) => openLog.close()));
  }

  /** The queue leaves the catalog first, so that no crash brings it back with its offsets reset. */
  private async deleteStream(streams: LogStreams, id: string): Promise<void> {
    // The caller commits the deletion later in this turn.
    await Promise.resolve();
    // If the disk is too full for the commit, deleting the stream is what makes room.
    await this.catalog.flush().catch(() => {});
    await streams.delete(id);
  }
}
