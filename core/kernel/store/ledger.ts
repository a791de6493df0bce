import type { Ledger, StoredEntry, StoredRun } from '../../contracts/index.js';
import type { BrokerError } from '../../message/errors.js';
import type { Message } from '../../message/message.js';
import { Receipt } from '../../message/receipt.js';
import type { OpenLog } from './open-log.js';

/** Receives the entries that a ledger had before it was opened. */
export interface Restorer {
  restore(entry: StoredEntry): void;
  /** Returns true if it takes these entries as a whole. */
  restoreRun?(run: StoredRun): boolean;
  /** Called after the last entry. */
  done?(): void;
}

/** The entries of one queue or plugin in a log. */
export class KernelLedger implements Ledger {
  /** The entries that the owner knows of. */
  size = 0;
  /** Absent once the earlier entries have been restored. */
  restorer: Restorer | undefined;
  /** Called when the ledger is closed, or its resource deleted. */
  onClosed: (() => void) | undefined;
  /** Waits for the declaration of its resource to be durable. Absent once that is known. */
  resourceStored: (() => Promise<void>) | undefined;
  /** Called when someone waits for the earlier entries. */
  onAwaited: (() => void) | undefined;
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
    if (this.restorer) this.onAwaited?.();
    return new Promise((resolve) => {
      if (this.restorer) this.whenRestored = [...(this.whenRestored ?? []), resolve];
      else resolve();
    });
  }

  get indexed(): boolean {
    return this.openLog.indexed;
  }

  get failure(): BrokerError | undefined {
    return this.openLog.failure;
  }

  get congestion(): Promise<void> | undefined {
    return this.openLog.congestion?.promise;
  }

  append(message: Message, durable: boolean, deadline = Infinity): number {
    const position = this.openLog.append(this.owner, message, durable && this.durable, deadline);
    if (this.restorer) this.firstAppended = Math.min(this.firstAppended, position);
    this.size++;
    return position;
  }

  secure(given: Receipt, position?: number): void {
    if (!this.durable) return;
    const receipt = given.original;
    // Outside a cluster, an ack can be part of a transaction whose messages are not durable yet.
    this.openLog.secure(receipt, this.movable ? position : undefined);
    if (!this.resourceStored) return;
    // The confirm must wait for the resource itself, which a crash could still undo.
    receipt.hold();
    this.resourceStored().then(
      () => {
        this.resourceStored = undefined;
        receipt.release();
      },
      (error) => receipt.release(error),
    );
  }

  sync(): Promise<void> {
    return new Promise((resolve, reject) => {
      const receipt = new Receipt(({ error }) => (error ? reject(error) : resolve()));
      this.secure(receipt);
      receipt.release();
    });
  }

  read(positions: readonly number[]): Promise<(Message | undefined)[]> {
    return this.openLog.read(positions);
  }

  readUpTo(positions: readonly number[], maxBytes: number): Promise<(Message | undefined)[]> {
    return this.openLog.readUpTo(positions, maxBytes);
  }

  entriesBetween(first: number, last: number, limit?: number): StoredEntry[] {
    return this.openLog.log?.entriesBetween?.(this.owner, first, last, limit) ?? [];
  }

  listableUpTo(first: number): number {
    return this.openLog.log?.listableUpTo?.(first) ?? Infinity;
  }

  annotate(position: number, deliveries: number, notBefore = 0): void {
    this.openLog.annotate(position, deliveries, notBefore);
  }

  remove(position: number, acked = false): void {
    this.size--;
    this.openLog.remove(position);
    if (acked) this.openLog.noteAck(position);
  }

  removeBetween(first: number, last: number): void {
    const { openLog } = this;
    if (openLog.log?.removeBetween) {
      openLog.changes++;
      this.size -= openLog.log.removeBetween(this.owner, first, last);
    } else for (const { position } of this.entriesBetween(first, last)) this.remove(position);
  }

  atomically(work: () => void): void {
    if (this.openLog.log) this.openLog.log.atomically(work);
    else work();
  }

  restore(entry: StoredEntry): void {
    // The owner already knows the entries that it has appended since it opened the ledger.
    if (entry.position >= this.firstAppended) return;
    this.size++;
    this.restorer?.restore(entry);
  }

  /** Returns false if the entries have to be restored one by one. */
  restoreRun(run: StoredRun): boolean {
    if (run.last >= this.firstAppended || !this.restorer?.restoreRun?.(run)) return false;
    this.size += run.count;
    return true;
  }

  finishRestoring(): void {
    const { restorer } = this;
    this.restorer = undefined;
    restorer?.done?.();
    for (const resolve of this.whenRestored ?? []) resolve();
    this.whenRestored = undefined;
  }
}
