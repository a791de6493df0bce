import type { Logger } from '../contracts/services.js';
import type { Storage } from '../contracts/storage.js';
import type { Receipt } from '../model/receipt.js';
import { Flow } from './flow.js';
import { HookTable } from './hook-table.js';
import { inject, LOGGER, perBroker } from './injection.js';
import { OwnerLedger, type Restorer } from './ledger.js';
import { OpenLog } from './open-log.js';

/** The log of every resource of a lone node. */
export const MAIN_LOG = 'main';

/** A vhost, an exchange or a queue, as far as its ledgers care. */
export interface Ledgered {
  readonly id: string;
  readonly log: string;
  readonly durable: boolean;
}

const resourceOf = (owner: string): string => owner.split('/', 1)[0]!;

/**
 * The open logs and their ledgers. An owner is a resource's id, followed by a plugin's name unless
 * the ledger is a queue's own. One replay serves all the ledgers that wait for their entries.
 */
@perBroker()
export class Logs {
  private storage: Storage | undefined;
  private readonly logs = new Map<string, OpenLog>();
  /** The open ledgers of each resource that exists. */
  private readonly resources = new Map<string, readonly OwnerLedger[]>();
  /** Owners that have entries, but no open ledger. Unknown until the first replay. */
  private occupied: Set<string> | undefined;
  private waiting = new Map<string, OwnerLedger>();
  private replayWanted = true;
  private replaying: Promise<void> = Promise.resolve();

  constructor(
    @inject(Flow) private readonly flow: Flow,
    @inject(HookTable) private readonly hooks: HookTable,
    @inject(LOGGER) private readonly logger: Logger,
  ) {}

  async open(storage: Storage): Promise<void> {
    this.storage = storage;
    await this.openLog(MAIN_LOG);
  }

  async openLog(name: string): Promise<void> {
    if (this.logs.has(name)) return;
    this.logs.set(
      name,
      await OpenLog.open(name, this.storage!, this.flow, this.hooks, this.logger),
    );
  }

  addResource({ id }: Ledgered): void {
    this.resources.set(id, []);
  }

  /** A queue removes its own entries. Those of plugins are swept up by a replay. */
  removeResource({ id }: Ledgered): void {
    const ledgers = this.resources.get(id) ?? [];
    this.resources.delete(id);
    for (const ledger of ledgers) {
      this.waiting.delete(ledger.owner);
      ledger.forget?.();
    }
    const leftOver = ledgers.some(({ owner, size }) => owner !== id && size > 0);
    if (leftOver || this.hasUnclaimed(id)) this.replaySoon();
  }

  openLedger(resource: Ledgered, plugin: string | undefined, restorer: Restorer): OwnerLedger {
    const owner = plugin === undefined ? resource.id : `${resource.id}/${plugin}`;
    const others = this.resources.get(resource.id);
    if (!others) throw new Error('the resource of a ledger must exist');
    if (others.some((ledger) => ledger.owner === owner)) throw new Error('the ledger is open');
    const ledger = new OwnerLedger(owner, this.logs.get(resource.log)!, resource.durable, restorer);
    this.resources.set(resource.id, [...others, ledger]);
    return ledger;
  }

  /** Gives a ledger its earlier entries: at once if there can be none, else with the next replay. */
  restoreLedger(ledger: OwnerLedger): void {
    if (this.occupied && !this.occupied.has(ledger.owner)) ledger.finishRestoring();
    else {
      this.waiting.set(ledger.owner, ledger);
      this.replaySoon();
    }
  }

  closeLedger(ledger: OwnerLedger): void {
    const id = resourceOf(ledger.owner);
    const ledgers = this.resources.get(id);
    if (!ledgers?.includes(ledger)) return;
    const others = ledgers.filter((other) => other !== ledger);
    this.resources.set(id, others);
    this.waiting.delete(ledger.owner);
    if (ledger.size > 0 || ledger.restorer) this.occupied?.add(ledger.owner);
    ledger.restorer = undefined;
  }

  /** Resolves once every ledger that was waiting has its entries. */
  restore(): Promise<void> {
    const replay = (): Promise<void> | undefined => (this.replayWanted ? this.replay() : undefined);
    this.replaying = this.replaying.then(replay, replay);
    return this.replaying;
  }

  /** Makes what `work` does all or nothing in each log, and holds the receipt until it is durable. */
  atomically(work: () => void, receipt: Receipt): void {
    const logs = [...this.logs.values()];
    const enter = (index: number): void => {
      const log = logs[index]?.log;
      if (log) log.atomically(() => enter(index + 1));
      else work();
    };
    enter(0);
    for (const log of logs) log.secure(receipt);
  }

  async close(): Promise<void> {
    this.replayWanted = false;
    await this.replaying.catch(() => {});
    await Promise.all([...this.logs.values()].map((log) => log.close()));
  }

  /** Whether a resource has entries whose queue type or plugin is disabled. */
  private hasUnclaimed(id: string): boolean {
    const { occupied = new Set<string>() } = this;
    return occupied.has(id) || [...occupied].some((owner) => resourceOf(owner) === id);
  }

  private replaySoon(): void {
    this.replayWanted = true;
    // The first replay is left to the start of the broker, once every plugin has its ledgers.
    if (!this.occupied) return;
    this.restore().catch((err) => this.logger.error({ err }, 'the log cannot be replayed'));
  }

  private async replay(): Promise<void> {
    const { waiting } = this;
    const unclaimed = new Set<string>();
    let orphans = 0;
    this.waiting = new Map();
    this.replayWanted = false;
    for (const { log } of this.logs.values()) {
      await log?.replay((owner, entry) => {
        const ledger = waiting.get(owner);
        if (ledger) ledger.restore(entry);
        else if (this.resources.has(resourceOf(owner))) unclaimed.add(owner);
        else {
          log.remove(entry.position);
          orphans++;
        }
      });
    }
    if (!this.occupied && orphans > 0) {
      this.logger.warn(`dropped ${orphans} stored messages whose queue or exchange is gone`);
    }
    this.occupied ??= unclaimed;
    for (const ledger of waiting.values()) {
      if (ledger.restorer) this.occupied.delete(ledger.owner);
      ledger.finishRestoring();
    }
    if (this.replayWanted) await this.replay();
  }
}
