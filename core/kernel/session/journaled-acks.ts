import { MAIN_LOG } from '../store/logs.js';
import type { TransactionJournal } from '../topology/transaction-journal.js';
import type { Settlement } from './settlements.js';

/** The acks of one transaction in the journal. While they are committed, no crash undoes them. */
export class JournaledAcks {
  /** False if a queue's type cannot tell where its messages are stored. */
  complete = true;
  private readonly lists: number[] = [];
  private mark: number | undefined;

  constructor(
    private readonly journal: TransactionJournal,
    private readonly transaction: number,
  ) {}

  get committed(): boolean {
    return this.mark !== undefined;
  }

  /** Other outcomes are left out: after a crash, their messages are delivered again. */
  add(batch: readonly Settlement[]): void {
    const positions: number[] = [];
    const queues = new Set<string>();
    for (const { delivery, outcome } of batch) {
      const { queue, backend, token } = delivery;
      if (outcome !== 'ack' || !queue.stored || queue.usesStream) continue;
      this.complete &&= backend.positionOf !== undefined && queue.log === MAIN_LOG;
      const position = backend.positionOf?.(token);
      if (position === undefined) continue;
      positions.push(position);
      queues.add(queue.name);
    }
    if (positions.length === 0) return;
    this.lists.push(this.journal.addAcks(this.transaction, { positions, queues: [...queues] }));
  }

  commit(): void {
    this.mark ??= this.journal.commitAcks(this.transaction);
  }

  revoke(): void {
    if (this.mark !== undefined) this.journal.removeAcks(this.mark);
    this.mark = undefined;
  }

  /** Call it once they have been applied, or cancelled. */
  discard(): void {
    this.revoke();
    for (const position of this.lists.splice(0)) this.journal.removeAcks(position);
  }
}
