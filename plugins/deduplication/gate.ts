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
import type { Cache } from './cache.js';
import type { StoredMarks } from './marks.js';
import { Queued } from './queued.js';
import { type Settings, settingsOf } from './settings.js';
import { UnderWay } from './under-way.js';
import { Window } from './window.js';

/** Drops the duplicates that come to one queue or exchange. */
export class DeduplicationGate implements Gate {
  readonly cache: Cache;
  readonly ready: Promise<void>;
  dropped = 0;
  private readonly ledger: Ledger;
  private travelling: UnderWay | undefined;

  constructor(
    readonly resource: Queue | Exchange,
    services: GateServices,
    ctx: Services,
    private readonly settings: Settings,
    private readonly whenClosed: () => void,
  ) {
    const stored: StoredMarks = { positions: [], times: [] };
    this.ledger = services.ledger(({ position, deadline }) => {
      stored.positions.push(position);
      stored.times.push(deadline);
    });
    const storesAll = resource.type === 'quorum' || this.ledger.movable;
    this.cache = settings.whileQueued
      ? new Queued(services, settings)
      : new Window(this.ledger, stored, ctx, storesAll, settings);
    this.ready = this.cache.ready;
  }

  check(message: Message, receipt: Receipt | undefined): boolean | (() => void) {
    const verdict =
      !this.travelling?.follow(message, receipt) && this.cache.check(message, receipt);
    if (verdict) return verdict;
    // What an operator moves or replays leaves its old place, so dropping it would lose it.
    if (message.annotations.moved) return true;
    this.dropped++;
    // The first may not be on disk yet, and this confirm speaks for it.
    if (receipt) this.ledger.secure(receipt);
    return false;
  }

  underWay(message: Message): ((taken: boolean) => void) | undefined {
    this.travelling ??= new UnderWay();
    return this.travelling.begin(message);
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
    this.whenClosed();
  }
}
