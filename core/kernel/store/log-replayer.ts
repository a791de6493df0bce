import type { Logger } from '../../contracts/services.js';
import type { OwnerLedger } from './ledger.js';
import type { OpenLog } from './open-log.js';

/** An owner is a resource's id, followed by a plugin's name unless the ledger is a queue's own. */
export const resourceOf = (owner: string): string => owner.split('/', 1)[0]!;

/** Gives the ledgers of one log their earlier entries. One replay serves all that wait. */
export class Replays {
  /** Owners that have entries, but no open ledger. Unknown until the first replay. */
  private occupied: Set<string> | undefined;
  /** Owners that the catalog lacks, and whose entries the storage has asked to keep. */
  private readonly kept = new Set<string>();
  private waiting = new Map<string, OwnerLedger>();
  private wanted = true;
  private replaying: Promise<void> = Promise.resolve();

  constructor(
    readonly openLog: OpenLog,
    private readonly exists: (resource: string) => boolean,
    private readonly logger: Logger,
  ) {}

  /** Restores a ledger: at once if it can have no entries, else with the next replay. */
  opened(ledger: OwnerLedger): void {
    if (this.occupied && !this.occupied.has(ledger.owner)) ledger.finishRestoring();
    else {
      this.waiting.set(ledger.owner, ledger);
      this.replaySoon();
    }
  }

  closed(ledger: OwnerLedger): void {
    this.waiting.delete(ledger.owner);
    if (ledger.size > 0 || ledger.restorer) this.occupied?.add(ledger.owner);
  }

  /** A resource is gone. A queue removes its own entries, and a replay sweeps up the others. */
  removed(id: string, ledgers: readonly OwnerLedger[]): void {
    const unrestored = ledgers.some(({ restorer }) => restorer);
    for (const { owner } of ledgers) this.waiting.delete(owner);
    const leftOver = ledgers.some(({ owner, size }) => owner !== id && size > 0);
    if (unrestored || leftOver || this.hasUnclaimed(id)) this.replaySoon();
  }

  /** Resolves once every ledger that was waiting has its entries. */
  restore(): Promise<void> {
    const replay = (): Promise<void> | undefined => (this.wanted ? this.replay() : undefined);
    this.replaying = this.replaying.then(replay, replay);
    return this.replaying;
  }

  async stop(): Promise<void> {
    this.wanted = false;
    await this.replaying.catch(() => {});
  }

  /** Whether a resource has entries whose queue type or plugin is disabled. */
  private hasUnclaimed(id: string): boolean {
    const { occupied = new Set<string>() } = this;
    return occupied.has(id) || [...occupied].some((owner) => resourceOf(owner) === id);
  }

  private replaySoon(): void {
    this.wanted = true;
    // The first replay is left to whoever opened the log, once every plugin has its ledgers.
    if (!this.occupied) return;
    this.restore().catch((err) => this.logger.error({ err }, 'the log cannot be replayed'));
  }

  private async replay(): Promise<void> {
    const { waiting } = this;
    const { log } = this.openLog;
    const unclaimed = new Set<string>();
    let orphans = 0;
    this.waiting = new Map();
    this.wanted = false;
    await log?.replay((owner, entry) => {
      const ledger = waiting.get(owner);
      if (ledger) ledger.restore(entry);
      else if (this.exists(resourceOf(owner))) unclaimed.add(owner);
      else {
        if (log.keepOrphans && !this.occupied) this.kept.add(owner);
        if (!this.kept.has(owner)) log.remove(entry.position);
        orphans++;
      }
    });
    if (!this.occupied && orphans > 0) {
      const what = `${orphans} stored messages whose queue or exchange is gone`;
      this.logger.warn(log?.keepOrphans ? `kept ${what}: ${log.keepOrphans}` : `dropped ${what}`);
    }
    this.occupied ??= unclaimed;
    for (const ledger of waiting.values()) {
      // One that was closed meanwhile has left its entries to the next.
      if (ledger.restorer) this.occupied.delete(ledger.owner);
      else this.occupied.add(ledger.owner);
      ledger.finishRestoring();
    }
    if (this.wanted) await this.replay();
  }
}
