import { Deferred } from '../../collections/deferred.js';
import { forEachPaced, waitAtMost } from '../../collections/paced.js';
import type { Logger, StoredEntry } from '../../contracts/index.js';
import { BrokerError } from '../../message/errors.js';
import { Message } from '../../message/message.js';
import { Receipt } from '../../message/receipt.js';
import type { KernelLedger } from '../store/ledger.js';
import type { Logs } from '../store/logs.js';
import type { KernelVhost } from './vhost.js';

// The names of the ledgers. They are stored, and no plugin can have them.
export const TRANSACTION_LEDGER = '#transactions';
export const ACK_LEDGER = '#transaction-acks';

/** The annotation of a message whose queues are known. */
const QUEUES = '#queues';
const POSITION_BYTES = 8;
const ACKS_COMMITTED = Message.create({});
/** How long a start waits for the routers of recovered messages. */
const MAX_RECOVERY_WAIT_MS = 10_000;

/** Entries of the vhost's log that a transaction acks, and the names of their queues. */
export interface Acks {
  readonly positions: readonly number[];
  readonly queues: readonly string[];
}

/**
 * Keeps a transaction atomic that takes more than one turn of the event loop, because it is large or
 * waits for a router. What is left to do is written here, and a start after a crash finishes a
 * transaction that was marked as committed, and drops any other.
 *
 * This is a stored format. An entry's deadline numbers its transaction. Its messages are committed
 * while one of them has a delivery count. A message is routed again, unless an annotation names its
 * queues. Its acks are lists of positions, as little-endian doubles, and are committed while an empty
 * entry follows them.
 */
export class TransactionJournal {
  private readonly ledger: KernelLedger;
  private readonly ackLedger: KernelLedger;
  private readonly restored: StoredEntry[] = [];
  private readonly restoredAcks: StoredEntry[] = [];
  /** By the name of their queue. */
  private readonly postponedStarts = new Map<string, () => void>();
  private lastTransaction = 0;

  constructor(
    private readonly vhost: KernelVhost,
    logs: Logs,
  ) {
    const open = (name: string, restored: StoredEntry[]): KernelLedger => {
      const restore = (entry: StoredEntry): void => {
        restored.push(entry);
        this.lastTransaction = Math.max(this.lastTransaction, entry.deadline);
      };
      const ledger = logs.openLedger(vhost, name, { restore });
      logs.restoreLedger(ledger);
      return ledger;
    };
    this.ledger = open(TRANSACTION_LEDGER, this.restored);
    this.ackLedger = open(ACK_LEDGER, this.restoredAcks);
  }

  /** Set while the storage cannot write. */
  get failure(): BrokerError | undefined {
    return this.ledger.failure;
  }

  /** Returns the number of a new transaction. */
  begin(): number {
    return ++this.lastTransaction;
  }

  /** Returns the message's position. Remove it in the atomic step that routes the message. */
  add(transaction: number, message: Message, queues?: readonly string[]): number {
    const entry = queues ? message.with({ annotations: { [QUEUES]: queues } }) : message;
    return this.ledger.append(entry, true, transaction);
  }

  /** Commits the messages of a transaction, for as long as this one of them is here. */
  commit(position: number): void {
    this.ledger.annotate(position, 1);
  }

  remove(position: number): void {
    this.ledger.remove(position);
  }

  /** Returns a position for `removeAcks`. */
  addAcks(transaction: number, { positions, queues }: Acks): number {
    const body = Buffer.allocUnsafe(positions.length * POSITION_BYTES);
    for (const [index, one] of positions.entries()) body.writeDoubleLE(one, index * POSITION_BYTES);
    const list = Message.create({ annotations: { queues }, body });
    return this.ackLedger.append(list, true, transaction);
  }

  /** Commits the acks of a transaction, until the returned position is removed. */
  commitAcks(transaction: number): number {
    return this.ackLedger.append(ACKS_COMMITTED, true, transaction);
  }

  removeAcks(position: number): void {
    this.ackLedger.remove(position);
  }

  /** A queue that has started expires and drops messages, so it must first lose the acked ones. */
  startQueue(name: string, start: () => void): void {
    if (this.restoredAcks.length > 0) this.postponedStarts.set(name, start);
    else start();
  }

  /**
   * Call it at a start, once the queues serve, and before any client is let in. `whileClosed` runs
   * work while those queues are out of service, as a queue cannot be told to forget an entry.
   */
  async recover(
    whileClosed: (queues: Iterable<string>, work: () => void) => Promise<void>,
    log: Logger,
  ): Promise<void> {
    const entries = this.restoredAcks.splice(0);
    const marks = entries.filter(({ bodySize }) => bodySize === 0);
    const committed = new Map(marks.map(({ deadline, position }) => [deadline, position]));
    const revokeAcks = (transaction: number): void => {
      const mark = committed.get(transaction);
      if (committed.delete(transaction)) this.removeAcks(mark!);
    };
    const lists = entries.filter((one) => one.bodySize > 0 && committed.has(one.deadline));
    const read =
      lists.length > 0 ? await this.ackLedger.read(lists.map((one) => one.position)) : [];
    const queues = new Set(read.flatMap((list) => (list?.annotation('queues') ?? []) as string[]));
    // The named queues start when they are opened again.
    await forEachPaced(this.postponedStarts, ([name, start]) => queues.has(name) || start());
    this.postponedStarts.clear();
    await this.recoverMessages(revokeAcks, log);
    if (queues.size > 0) {
      await whileClosed(queues, () => {
        for (const [index, list] of read.entries()) {
          if (list && committed.has(lists[index]!.deadline)) this.applyAcks(list);
        }
      });
    }
    for (const transaction of [...committed.keys()]) revokeAcks(transaction);
    for (const { position, bodySize } of entries) if (bodySize > 0) this.removeAcks(position);
  }

  private applyAcks({ body }: Message): void {
    for (let at = 0; at < body.length; at += POSITION_BYTES) {
      this.ackLedger.openLog.remove(body.readDoubleLE(at));
    }
  }

  /** A transaction `failed` if one of its messages is refused, or is not safe in time. */
  private async recoverMessages(failed: (transaction: number) => void, log: Logger): Promise<void> {
    const entries = this.restored.splice(0);
    if (entries.length === 0) return;
    const committed = new Set(entries.filter((one) => one.deliveries).map((one) => one.deadline));
    const unsafe = new Set<StoredEntry>();
    const refused = new Set<number>();
    const allSafe = new Deferred();
    const all = new Receipt(() => allSafe.resolve());
    await forEachPaced(entries, async (entry) => {
      const { position, deadline: transaction } = entry;
      if (!committed.has(transaction)) return this.remove(position);
      const [message] = await this.ledger.read([position]);
      unsafe.add(entry);
      all.hold();
      this.republish(position, message, {
        refused: (error) => {
          if (refused.has(transaction)) return;
          refused.add(transaction);
          const what = `a message of an interrupted transaction in ${this.vhost.label}`;
          log.error(`${what} is not safe: ${error.message}`);
          failed(transaction);
        },
        done: () => {
          unsafe.delete(entry);
          all.release();
        },
      });
    });
    all.release();
    await waitAtMost(MAX_RECOVERY_WAIT_MS, allSafe.promise);
    for (const { deadline } of unsafe) failed(deadline);
  }

  /**
   * The entry is removed only together with its outcome or after it, so that another crash cannot
   * leave the transaction's acks without this message. `refused` may be called twice.
   */
  private republish(
    position: number,
    message: Message | undefined,
    { refused, done }: { refused(error: BrokerError): void; done(): void },
  ): void {
    const { vhost } = this;
    let waits = false;
    const receipt = new Receipt(({ error }) => {
      if (error) refused(error);
      done();
      if (waits) this.remove(position);
    });
    this.ledger.atomically(() => {
      const { lateWrites } = vhost;
      try {
        if (!message) throw new BrokerError('storage-failed', 'it is damaged');
        const { failure } = this;
        if (failure) receipt.refuse(failure);
        // Queues and routers refuse messages while the storage fails, but the rest must follow the first.
        this.ledger.openLog.despiteFailure(() => {
          waits = this.send(message, failure ? undefined : receipt);
        });
      } catch (error) {
        receipt.refuse(BrokerError.from(error));
      }
      // Another queue may hold the receipt until this step is durable.
      if (receipt.error) refused(receipt.error);
      waits ||= vhost.lateWrites !== lateWrites;
      if (waits) this.commit(position);
      else this.remove(position);
      receipt.release();
    });
  }

  /** Returns true if the message waits for a router. */
  private send(entry: Message, receipt: Receipt | undefined): boolean {
    const { vhost } = this;
    const queues = entry.annotation(QUEUES) as string[] | undefined;
    if (!queues) {
      vhost.republish(entry, receipt);
      return vhost.exchange(entry.exchange).backlog !== undefined;
    }
    const message = entry.with({ annotations: { [QUEUES]: undefined } });
    for (const name of queues) vhost.queues.get(name)?.enqueue(message, receipt);
    return false;
  }
}
