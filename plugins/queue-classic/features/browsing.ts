import { setImmediate as nextTurn } from 'node:timers/promises';
import {
  BrokerError,
  type Browsed,
  type BrowsedPage,
  Receipt,
  type Withdrawal,
  type WithdrawalReport,
} from 'warrenmq';
import type { Entry } from '../backlog/entry.js';
import { Selection } from '../backlog/selection.js';
import type { QueueContext } from '../context.js';

const PAGE_BYTES = 8 * 1024 * 1024;
const IDS_PER_MILLISECOND = 4096;

/** Shows the waiting messages of a queue where they are, and takes chosen ones out. */
export class Browsing {
  /** Set while messages move. The queue must hand out nothing, or they could end up in both places. */
  pending: Promise<unknown> | undefined;
  /** What turns a serial into an id. It comes from the time, so no id is used again after a restart. */
  private readonly base: number;

  constructor(
    private readonly context: QueueContext,
    openedAt: number,
  ) {
    this.base = (openedAt - Date.UTC(2025, 0)) * IDS_PER_MILLISECOND;
  }

  async page(after: number, limit: number): Promise<BrowsedPage> {
    const { context, base } = this;
    const newest = base + context.arrivals;
    const selection = new Selection(after - base, Infinity, limit + 1);
    context.backlog.show(selection);
    const found = selection.oldest();
    let bytes = 0;
    const entries = found.slice(0, limit).filter(({ size }) => {
      bytes += size;
      return bytes - size < PAGE_BYTES;
    });
    const next = entries.length < found.length ? base + entries.at(-1)!.serial : undefined;
    return { messages: await this.read(entries), next, newest };
  }

  async withdraw(withdrawals: readonly Withdrawal[]): Promise<WithdrawalReport> {
    while (this.pending) await this.pending;
    const work = this.carryOut(withdrawals).finally(() => {
      this.pending = undefined;
      this.context.wake();
    });
    this.pending = work.catch(() => {});
    const report = await work;
    await this.context.store.synced();
    return report;
  }

  private async read(entries: readonly Entry[]): Promise<Browsed[]> {
    const seen = entries.map(({ serial, message, deliveries }) => {
      return { id: this.base + serial, message, deliveries, notBefore: 0 };
    });
    const positions = entries.filter((entry) => !entry.message).map((entry) => entry.position);
    // A long scan must not keep the event loop to itself, even if all is in memory.
    const [stored] = await Promise.all([this.context.store.ledger.read(positions), nextTurn()]);
    let at = 0;
    for (const one of seen) one.message ??= stored[at++];
    return seen.filter((one): one is Browsed => one.message !== undefined);
  }

  private async carryOut(withdrawals: readonly Withdrawal[]): Promise<WithdrawalReport> {
    const { context, base } = this;
    // Only now is `pending` set, which a copy that goes to this very queue must find.
    await undefined;
    const selection = Selection.of(withdrawals.map(({ id }) => id - base));
    context.backlog.show(selection);
    const present = new Set(selection.oldest().map(({ serial }) => base + serial));
    const asked = withdrawals.filter(({ id }) => present.has(id));
    const refusals = new Map<string, string>();
    const safe = await this.copy(asked, refusals);
    const taken: Entry[] = [];
    context.backlog.extract(Selection.of(safe.map((id) => id - base)), taken);
    for (const entry of taken) context.store.remove(entry);
    return { withdrawn: safe.length, refused: asked.length - safe.length, refusals: [...refusals] };
  }

  /** Resolves with the ids that need their place here no longer. */
  private copy(asked: readonly Withdrawal[], refusals: Map<string, string>): Promise<number[]> {
    const { vhost } = this.context.queue;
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
          vhost.queue(to.queue).enqueue(to.message, part);
        } catch (error) {
          part.refuse(BrokerError.from(error));
        }
        part.release();
      }
      whole.release();
    });
  }
}
