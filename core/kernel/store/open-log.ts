import type { Logger } from '../../contracts/services.js';
import type { Log, Storage } from '../../contracts/storage.js';
import { BrokerError } from '../../message/errors.js';
import type { Receipt } from '../../message/receipt.js';
import type { HookTable } from '../registry/hook-table.js';
import type { Flow } from '../runtime/flow-control.js';

const storageFailure = (cause: unknown): BrokerError =>
  new BrokerError(
    'storage-failed',
    `the message cannot be stored: ${BrokerError.from(cause).message}`,
    { cause },
  );

const ELSEWHERE = new BrokerError('unavailable', 'the messages are kept by another node');

/** One log of the storage, with the receipts that wait for it and what it has said of itself. */
export class OpenLog {
  /** Absent once it is closed. */
  log: Log | undefined;
  failure: BrokerError | undefined;
  private syncing: Promise<void> | undefined;
  private waiting: Receipt[] = [];
  private releaseFlow: (() => void) | undefined;

  private constructor(
    readonly name: string,
    private readonly hooks: HookTable,
  ) {}

  /** Stands for a log that another node has. */
  static elsewhere(name: string, hooks: HookTable): OpenLog {
    return Object.assign(new OpenLog(name, hooks), { failure: ELSEWHERE });
  }

  static async open(
    name: string,
    storage: Storage,
    flow: Flow,
    hooks: HookTable,
    logger: Logger,
  ): Promise<OpenLog> {
    const open = new OpenLog(name, hooks);
    open.log = await storage.openLog(name, {
      congested(congested) {
        open.releaseFlow?.();
        open.releaseFlow = congested && open.log ? flow.hold() : undefined;
      },
      failing(error) {
        open.failure = error && storageFailure(error);
        if (error) logger.error({ log: name }, `messages cannot be stored: ${error.message}`);
        else logger.info({ log: name }, 'messages can be stored again');
      },
    });
    return open;
  }

  /** Holds the receipt until the log is durable. All that share a sync share one continuation. */
  secure(receipt: Receipt): void {
    if (!this.log) {
      receipt.refuse(storageFailure('the storage is closed'));
      return;
    }
    const syncing = this.log.sync();
    if (syncing !== this.syncing) this.waitFor(syncing);
    receipt.hold();
    this.waiting.push(receipt);
  }

  async close(): Promise<void> {
    const { log } = this;
    this.log = undefined;
    this.releaseFlow?.();
    await log?.close();
  }

  private waitFor(syncing: Promise<void>): void {
    const waiting: Receipt[] = [];
    const since = this.hooks.synced && performance.now();
    this.syncing = syncing;
    this.waiting = waiting;
    const release = (error?: BrokerError): void => {
      if (this.syncing === syncing) {
        this.syncing = undefined;
        this.waiting = [];
      }
      if (since && !error) this.hooks.synced?.call(performance.now() - since);
      for (const receipt of waiting) receipt.release(error);
    };
    syncing.then(
      () => release(),
      (cause) => release(storageFailure(cause)),
    );
  }
}
