import {
  BrokerError,
  type Exchange,
  type Gate,
  type GateServices,
  type Ledger,
  type Message,
  type Queue,
  type Receipt,
  type Services,
} from 'warrenmq';
import type { IdCache } from './cache.js';
import { attemptIdOf } from './identity.js';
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
    timing: Pick<Services, 'clock' | 'monotonicClock' | 'log' | 'memory'>,
    private readonly settings: Settings,
    private readonly onClosed: () => void,
  ) {
    const stored: StoredRecords = { positions: [], times: [] };
    this.ledger = services.ledger(({ position, deadline }) => {
      if (settings.whileQueued) return;
      stored.positions.push(position);
      stored.times.push(deadline);
    });
    const storesAll = ['quorum', 'stream'].includes(resource.type) || this.ledger.movable;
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
    if (message.annotation('moved')) return true;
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

const FIRST_REFUSED = new BrokerError('unavailable', 'an earlier copy of the message was refused');

/** The ids of messages on their way to queues. A duplicate gets the outcome of the original. */
class InFlightIds {
  private readonly duplicates = new Map<string, Receipt[]>();

  begin(message: Message): ((taken: boolean) => void) | undefined {
    const id = attemptIdOf(message);
    if (id === undefined || this.duplicates.has(id)) return undefined;
    const receipts: Receipt[] = [];
    this.duplicates.set(id, receipts);
    return (taken) => {
      this.duplicates.delete(id);
      for (const receipt of receipts) receipt.release(taken ? undefined : FIRST_REFUSED);
    };
  }

  /** Returns whether the message is a duplicate, whose receipt it then holds. */
  holdIfDuplicate(message: Message, receipt: Receipt | undefined): boolean {
    const id = attemptIdOf(message);
    const receipts = id === undefined ? undefined : this.duplicates.get(id);
    if (receipts && receipt) {
      receipt.hold();
      receipts.push(receipt);
    }
    return receipts !== undefined;
  }
}
