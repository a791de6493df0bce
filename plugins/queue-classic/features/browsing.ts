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
import { firstBatch, messagesOf } from './scan.js';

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
    context.waiting.show(selection);
    const found = selection.oldest();
    const entries = firstBatch(found.slice(0, limit));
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
    const messages = await messagesOf(entries, this.context);
    return entries.flatMap(({ serial, deliveries, notBefore = 0 }, at) => {
      const message = messages[at];
      return message ? { id: this.base + serial, message, deliveries, notBefore } : [];
    });
  }

  private async carryOut(withdrawals: readonly Withdrawal[]): Promise<WithdrawalReport> {
    const { context, base } = this;
    // Only now is `pending` set, which a copy that goes to this very queue must find.
    await undefined;
    const selection = Selection.of(withdrawals.map(({ id }) => id - base));
    context.waiting.show(selection);
    const present = new Set(selection.oldest().map(({ serial }) => base + serial));
    const asked = withdrawals.filter(({ id }) => present.has(id));
    const refusals = new Map<string, string>();
    const safe = await this.copy(asked, refusals);
    const taken: Entry[] = [];
    context.waiting.extract(Selection.of(safe.map((id) => id - base)), taken);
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
