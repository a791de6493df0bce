import { Deferred } from '../../collections/deferred.js';
import { SequenceMap } from '../../collections/sequence-map.js';
import type { Log, Logger, Storage } from '../../contracts/index.js';
import { BrokerError } from '../../message/errors.js';
import type { Message } from '../../message/message.js';
import type { Receipt } from '../../message/receipt.js';
import type { HookTable } from '../registry/hook-table.js';
import type { FlowControl } from '../runtime/flow-control.js';

export const storageFailure = (cause: unknown): BrokerError =>
  new BrokerError(
    'storage-failed',
    `the message cannot be stored: ${BrokerError.from(cause).message}`,
    { cause },
  );

/** For a log without `readUpTo`: the length of the first read, and how fast the next ones grow. */
const READ_GROWTH = 4;

/** `Log.readUpTo`, for a log that may lack it. */
export async function readUpTo(
  log: Log,
  positions: readonly number[],
  maxBytes: number,
): Promise<(Message | undefined)[]> {
  if (log.readUpTo) return log.readUpTo(positions, maxBytes);
  // The messages that have been read are the only guide to the size of the next ones.
  const messages: (Message | undefined)[] = [];
  let bytes = 0;
  for (let count = READ_GROWTH; count > 0 && messages.length < positions.length; ) {
    const part = await log.read(positions.slice(messages.length, messages.length + count));
    for (const message of part) {
      messages.push(message);
      if (message) bytes += message.end - message.start;
    }
    const fitting = Math.floor(((maxBytes - bytes) * messages.length) / Math.max(bytes, 1));
    count = Math.min(count * READ_GROWTH, fitting);
  }
  return messages;
}

const ON_ANOTHER_NODE = new BrokerError('unavailable', 'the messages are kept by another node');

/**
 * One log of the storage, and the receipts that wait for its sync. For a log that another node has,
 * `open` is never called, and `failure` says so.
 */
export class OpenLog {
  /** Absent once it is closed. */
  log: Log | undefined;
  failure: BrokerError | undefined = ON_ANOTHER_NODE;
  /** Whether the log can list an owner's entries in runs. */
  indexed = false;
  /** Counts appends, annotations and removals, so that a caller can tell if its work made any. */
  changes = 0;
  /** Set while the log is congested, and resolved when it has caught up. */
  congestion: Deferred | undefined;
  private syncing: Promise<void> | undefined;
  /** The receipts that wait for `syncing`, and the positions of those in `unacked`. */
  private waiting: (Receipt | number)[] = [];
  /** The receipts that wait for a sync or for the ack of their entry, by its position. */
  private readonly unacked = new SequenceMap<Receipt>();
  private acked: Receipt[] = [];

  constructor(
    readonly name: string,
    private readonly flow: FlowControl,
    private readonly hooks: HookTable,
  ) {}

  async open(storage: Storage, logger: Logger): Promise<void> {
    const fields = { log: this.name };
    this.failure = undefined;
    this.log = await storage.openLog(this.name, {
      congested: (congested) => this.setCongested(congested),
      failing: (error) => {
        this.failure = error && storageFailure(error);
        if (error) logger.error(fields, `messages cannot be stored: ${error.message}`);
        else logger.info(fields, 'messages can be stored again');
      },
    });
    this.indexed = Boolean(this.log.replayRuns && this.log.entriesBetween);
  }

  append(owner: string, message: Message, durable: boolean, deadline: number): number {
    if (!this.log) throw new BrokerError('storage-failed', 'the storage is closed');
    const position = this.log.append(owner, message, durable, deadline);
    this.changes++;
    if (this.congestion) this.flow.applyBackPressure(this.congestion.promise, message);
    return position;
  }

  async read(positions: readonly number[]): Promise<(Message | undefined)[]> {
    if (!this.log) throw new BrokerError('storage-failed', 'the storage is closed');
    return this.log.read(positions);
  }

  async readUpTo(positions: readonly number[], maxBytes: number): Promise<(Message | undefined)[]> {
    if (!this.log) throw new BrokerError('storage-failed', 'the storage is closed');
    return readUpTo(this.log, positions, maxBytes);
  }

  annotate(position: number, deliveries: number, notBefore: number): void {
    this.changes++;
    this.log?.annotate(position, deliveries, notBefore);
  }

  remove(position: number): void {
    this.changes++;
    this.log?.remove(position);
  }

  /** A consumer has acked an entry, so its receipt need not wait for the sync. */
  noteAck(position: number): void {
    const receipt = this.unacked.size > 0 ? this.unacked.take(position) : undefined;
    // What follows a receipt may publish or settle, which must not happen within a settlement.
    if (receipt && this.acked.push(receipt) === 1) queueMicrotask(() => this.releaseAcked());
  }

  /**
   * Holds the receipt until the log is durable, or until `noteAck` for the position, if one is given.
   * Receipts that share a sync share one `then`.
   */
  secure(receipt: Receipt, position?: number): void {
    if (!this.log) {
      receipt.refuse(storageFailure('the storage is closed'));
      return;
    }
    const syncing = this.log.sync();
    if (syncing !== this.syncing) this.waitFor(syncing);
    // A message for thousands of queues is secured by each of them in a row.
    else if (this.waiting[this.waiting.length - 1] === receipt) return;
    receipt.hold();
    this.waiting.push(position ?? receipt);
    if (position !== undefined) this.unacked.set(position, receipt);
  }

  /** Runs work that must not be refused. What it appends waits in memory while the storage fails. */
  despiteFailure(work: () => void): void {
    const { failure } = this;
    if (this.log) this.failure = undefined;
    try {
      work();
    } finally {
      this.failure ??= failure;
    }
  }

  async close(): Promise<void> {
    const { log } = this;
    this.log = undefined;
    this.setCongested(false);
    await log?.close();
  }

  private setCongested(congested: boolean): void {
    if (congested && this.log) this.congestion ??= new Deferred();
    else {
      this.congestion?.resolve();
      this.congestion = undefined;
    }
  }

  private releaseAcked(): void {
    const { acked } = this;
    this.acked = [];
    for (const receipt of acked) receipt.release();
  }

  private waitFor(syncing: Promise<void>): void {
    const waiting: (Receipt | number)[] = [];
    const since = this.hooks.synced && performance.now();
    this.syncing = syncing;
    this.waiting = waiting;
    const release = (error?: BrokerError): void => {
      if (this.syncing === syncing) {
        this.syncing = undefined;
        this.waiting = [];
      }
      if (since && !error) this.hooks.synced?.call(performance.now() - since);
      for (const one of waiting) {
        (typeof one === 'number' ? this.unacked.take(one) : one)?.release(error);
      }
    };
    syncing.then(
      () => release(),
      (cause) => release(storageFailure(cause)),
    );
  }
}
