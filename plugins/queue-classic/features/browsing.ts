import {
  BrokerError,
  type Browsed,
  type BrowsedPage,
  Receipt,
  type Vhost,
  type Withdrawal,
  type WithdrawalReport,
} from 'warrenmq';
import type { Entry } from '../backlog/entry.js';
import { firstBatch, type MessageStore } from '../backlog/message-store.js';
import { Selection } from '../backlog/selection.js';
import type { FeatureHost } from './feature-host.js';

const IDS_PER_MILLISECOND = 4096;

/** Shows the waiting messages of a queue where they are, and takes chosen ones out. */
export class Browsing {
  /** Set while messages move. The queue pauses, or one could be both delivered and moved. */
  pending: Promise<unknown> | undefined;
  /** An id is `base` plus a serial. It comes from the time, so no id is reused after a restart. */
  private readonly base: number;

  constructor(
    private readonly host: Pick<FeatureHost, 'ready' | 'lastSerial' | 'scheduleDispatch'>,
    private readonly vhost: Vhost,
    private readonly store: MessageStore,
    openedAt: number,
  ) {
    this.base = (openedAt - Date.UTC(2025, 0)) * IDS_PER_MILLISECOND;
  }

  async page(after: number, limit: number): Promise<BrowsedPage> {
    const { host, base } = this;
    const newest = base + host.lastSerial;
    const found = this.find(new Selection(after - base, Infinity, limit + 1));
    const entries = firstBatch(found.slice(0, limit));
    const read = await this.store.read(entries);
    const messages = read.flatMap((message, at): Browsed | [] => {
      const { serial, deliveries, notBefore = 0 } = entries[at]!;
      return message ? { id: base + serial, message, deliveries, notBefore } : [];
    });
    const next = read.length < found.length ? base + entries[read.length - 1]!.serial : undefined;
    return { messages, next, newest };
  }

  async withdraw(withdrawals: readonly Withdrawal[]): Promise<WithdrawalReport> {
    while (this.pending) await this.pending;
    const work = this.copyAndRemove(withdrawals).finally(() => {
      this.pending = undefined;
      this.host.scheduleDispatch();
    });
    this.pending = work.catch(() => {});
    const report = await work;
    await this.store.ledger.sync().catch(() => {});
    // Nothing else keeps a move of transient messages from outrunning the disk.
    await this.store.ledger.congestion;
    return report;
  }

  private find(selection: Selection): Entry[] {
    this.host.ready.visit((part) => part.select(selection));
    return selection.oldest();
  }

  private async copyAndRemove(withdrawals: readonly Withdrawal[]): Promise<WithdrawalReport> {
    const { base } = this;
    // Lets the caller set `pending` first, in case a copy goes to this same queue.
    await undefined;
    const found = this.find(Selection.of(withdrawals.map(({ id }) => id - base)));
    const present = new Set(found.map(({ serial }) => base + serial));
    const asked = withdrawals.filter(({ id }) => present.has(id));
    const refusals = new Map<string, string>();
    const safe = await this.copy(asked, refusals);
    const unremoved = this.remove(safe.map((id) => id - base));
    const withdrawn = safe.length - (unremoved?.count ?? 0);
    return { withdrawn, refused: asked.length - safe.length, refusals: [...refusals], unremoved };
  }

  /**
   * An entry is not extracted if it has expired or been dropped meanwhile, or if its page cannot be
   * read. A search tells those apart, since it throws at such a page.
   */
  private remove(serials: readonly number[]): WithdrawalReport['unremoved'] {
    const taken: Entry[] = [];
    const selection = Selection.of(serials);
    this.host.ready.visit((part) => part.extract(selection, taken));
    const left = new Set(serials);
    for (const entry of taken) {
      left.delete(entry.serial);
      this.store.remove(entry);
    }
    if (left.size === 0) return undefined;
    try {
      const count = this.find(Selection.of([...left])).length;
      return count > 0 ? { count, reason: 'a part of the backlog could not be read' } : undefined;
    } catch (error) {
      return { count: left.size, reason: BrokerError.from(error).message };
    }
  }

  /** Resolves with the ids that can be removed: their copies are safe, or they need none. */
  private copy(asked: readonly Withdrawal[], refusals: Map<string, string>): Promise<number[]> {
    return new Promise((resolve) => {
      const safe: number[] = [];
      const whole = new Receipt(() => resolve(safe));
      for (const { id, to } of asked) {
        if (!to) safe.push(id);
        // After a refusal, a later message must not get in ahead of the refused one.
        if (!to || refusals.has(to.queue)) continue;
        const part = new Receipt(({ error }) => {
          if (error) refusals.set(to.queue, error.message);
          else safe.push(id);
          whole.release();
        });
        whole.hold();
        try {
          this.vhost.queue(to.queue).enqueue(to.message, part);
        } catch (error) {
          part.refuse(BrokerError.from(error));
        }
        part.release();
      }
      whole.release();
    });
  }
}
