import type { Ledger } from '../../contracts/ledger.js';
import type { StoredEntry } from '../../contracts/storage.js';
import { BrokerError } from '../../message/errors.js';
import type { Message } from '../../message/message.js';
import type { Receipt } from '../../message/receipt.js';
import type { OpenLog } from './open-log.js';

/** Who gets a ledger's earlier entries. */
export interface Restorer {
  restore(entry: StoredEntry): void;
  /** There are no more. */
  done?(): void;
}

/** One owner's view of a log. */
export class OwnerLedger implements Ledger {
  /** The entries that the owner knows of. */
  size = 0;
  /** Absent once the earlier entries have been restored. */
  restorer: Restorer | undefined;
  /** Lets go of the ledger once its resource is deleted. */
  forget: (() => void) | undefined;
  /** Waits for the declaration of its resource to be durable. Absent once that is known. */
  declared: (() => Promise<void>) | undefined;
  private firstAppended = Infinity;
  private whenRestored: (() => void)[] | undefined;

  constructor(
    readonly owner: string,
    readonly openLog: OpenLog,
    private readonly durable: boolean,
    readonly movable: boolean,
    restorer: Restorer,
  ) {
    this.restorer = restorer;
  }

  get restored(): Promise<void> {
    return new Promise((resolve) => {
      if (this.restorer) this.whenRestored = [...(this.whenRestored ?? []), resolve];
      else resolve();
    });
  }

  get failure(): BrokerError | undefined {
    return this.openLog.failure;
  }

  append(message: Message, durable: boolean, deadline = Infinity): number {
    const position = this.openLog.append(this.owner, message, durable && this.durable, deadline);
    if (this.restorer) this.firstAppended = Math.min(this.firstAppended, position);
    this.size++;
    return position;
  }

  secure(receipt: Receipt): void {
    if (!this.durable) return;
    this.openLog.secure(receipt);
    if (!this.declared) return;
    // A confirm is worth nothing while a crash could still undo the resource itself.
    receipt.hold();
    this.declared().then(
      () => {
        this.declared = undefined;
        receipt.release();
      },
      (error) => receipt.release(error),
    );
  }

  async read(positions: readonly number[]): Promise<(Message | undefined)[]> {
    const { log } = this.openLog;
    if (!log) throw new BrokerError('storage-failed', 'the storage is closed');
    return log.read(positions);
  }

  annotate(position: number, deliveries: number, notBefore = 0): void {
    this.openLog.annotate(position, deliveries, notBefore);
  }

  remove(position: number): void {
    this.size--;
    this.openLog.remove(position);
  }

  atomically(work: () => void): void {
    if (this.openLog.log) this.openLog.log.atomically(work);
    else work();
  }

  restore(entry: StoredEntry): void {
    // What the owner has appended since it opened the ledger, it knows already.
    if (entry.position >= this.firstAppended) return;
    this.size++;
    this.restorer?.restore(entry);
  }

  finishRestoring(): void {
    const { restorer } = this;
    this.restorer = undefined;
    restorer?.done?.();
    for (const resolve of this.whenRestored ?? []) resolve();
    this.whenRestored = undefined;
  }
}
