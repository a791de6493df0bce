import type {
  Exchange,
  Gate,
  GateServices,
  Ledger,
  Message,
  Queue,
  Receipt,
  Services,
} from 'warrenmq';
import type { IdCache } from './cache.js';
import { InFlightIds } from './in-flight-ids.js';
import { QueuedIdCache } from './queued-id-cache.js';
import { RecentIdCache, type StoredRecords } from './recent-id-cache.js';
import { type Settings, settingsOf } from './settings.js';

/** Drops the duplicates that come to one queue or exchange. */
export class DeduplicationGate implements Gate {
  readonly cache: IdCache;
  readonly ready: Promise<void>;
  dropped = 0;
  private readonly ledger: Ledger;
  private inFlight: InFlightIds | undefined;

  constructor(
    readonly resource: Queue | Exchange,
    services: GateServices,
    timing: Pick<Services, 'clock' | 'monotonicClock' | 'log'>,
    private readonly settings: Settings,
    private readonly onClosed: () => void,
  ) {
    const stored: StoredRecords = { positions: [], times: [] };
    this.ledger = services.ledger(({ position, deadline }) => {
      stored.positions.push(position);
      stored.times.push(deadline);
    });
    const storesAll = resource.type === 'quorum' || this.ledger.movable;
    this.cache = settings.whileQueued
      ? new QueuedIdCache(services, settings)
      : new RecentIdCache(this.ledger, stored, timing, storesAll, settings);
    this.ready = this.cache.ready;
  }

  check(message: Message, receipt: Receipt | undefined): boolean | (() => void) {
    const verdict =
      !this.inFlight?.holdIfDuplicate(message, receipt) && this.cache.check(message, receipt);
    if (verdict) return verdict;
    // What an operator moves or replays leaves its old place, so dropping it would lose it.
    if (message.annotations.moved) return true;
    this.dropped++;
    // The original may not be on disk yet, and this confirm promises that it is.
    if (receipt) this.ledger.secure(receipt);
    return false;
  }

  underWay(message: Message): ((taken: boolean) => void) | undefined {
    this.inFlight ??= new InFlightIds();
    return this.inFlight.begin(message);
  }

  policyChanged(): boolean {
    let settings: Settings | undefined;
    try {
      settings = settingsOf(this.resource);
    } catch {
      // The kernel asks for a new gate, and reports why there can be none.
      return false;
    }
    if (settings?.whileQueued !== this.settings.whileQueued) return false;
    this.cache.configure(settings);
    return true;
  }

  close(forGood: boolean): void {
    this.cache.close(forGood);
    this.onClosed();
  }
}
