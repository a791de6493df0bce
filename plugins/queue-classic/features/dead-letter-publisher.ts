import {
  type Admit,
  BrokerError,
  type DeathReason,
  type Message,
  type Queue,
  type QueueServices,
  type Receipt,
  Republisher,
  type RepublishSource,
  Ring,
  type Table,
} from 'warrenmq';
import { BackgroundReader } from '../backlog/background-reader.js';
import type { Entry } from '../backlog/entry.js';
import type { EntryList } from '../backlog/entry-list.js';
import type { MessageStore } from '../backlog/message-store.js';
import type { DeadLetterTarget } from '../settings.js';
import { closesCycle, deadLetterOf, historyWith } from './death-history.js';
import type { FeatureHost, SharedServices } from './feature-host.js';

const DEATHS_PER_STEP = 32;
const MAX_IN_FLIGHT = 8192;
const MAX_IN_FLIGHT_BYTES = 16 * 1024 * 1024;

/** Consecutive deaths with the same reason. */
interface Run {
  readonly reason: DeathReason;
  length: number;
}

interface DeadLetter {
  readonly entry: Entry;
  readonly message: Message;
  readonly history: readonly Table[];
  readonly target: DeadLetterTarget;
}

/**
 * Publishes the dead messages of a queue in order, and removes each from the ledger once it is
 * safe. It works in the background, so that no queue is entered in the middle of its own work.
 */
export class DeadLetterPublisher implements RepublishSource<DeadLetter> {
  /** An entry list spills to the ledger, so millions can wait here. */
  private readonly waiting: EntryList;
  private readonly reasons = new Ring<Run>();
  private readonly reader: BackgroundReader;
  private readonly republisher: Republisher<DeadLetter>;
  private state: 'running' | 'finishing' | 'stopped' = 'running';
  private scheduled = false;
  private windowFull = false;
  private warned = false;

  constructor(
    private readonly host: Pick<FeatureHost, 'settings'>,
    private readonly queue: Pick<Queue, 'name' | 'label' | 'vhost'>,
    private readonly observers: Pick<QueueServices, 'died'>,
    private readonly store: MessageStore,
    private readonly services: Omit<SharedServices, 'memory'>,
  ) {
    this.waiting = store.newList();
    this.reader = new BackgroundReader(queue, store, services, () => this.schedule());
    this.republisher = new Republisher(this, services.monotonicClock);
  }

  add(entry: Entry, reason: DeathReason): void {
    const { reasons } = this;
    const last = reasons.length > 0 ? reasons.at(reasons.length - 1) : undefined;
    if (last?.reason === reason) last.length++;
    else reasons.push({ reason, length: 1 });
    this.store.push(this.waiting, entry, true);
    this.schedule();
  }

  /** The queue is deleted. Each dead letter gets one more attempt, as it has nowhere to wait. */
  finish(): void {
    this.state = 'finishing';
    this.republisher.retryNow();
  }

  /** The queue is closed. What has not been published stays in its ledger. */
  stop(): void {
    this.state = 'stopped';
    this.reader.stop();
    this.republisher.stop();
    this.waiting.abandon();
  }

  publish({ message, target }: DeadLetter, receipt: Receipt, admit: Admit): void {
    const { vhost } = this.queue;
    const { exchange, atLeastOnce } = target;
    if (!atLeastOnce && !vhost.exchanges.has(exchange)) return;
    const routed = vhost.publish(message, receipt, admit);
    if (atLeastOnce && !routed) {
      receipt.refuse(new BrokerError('not-found', `exchange '${exchange}' routes it nowhere`));
    }
  }

  skips({ history }: DeadLetter, queue: Queue): boolean {
    return closesCycle(history, queue.name);
  }

  ignores({ target }: DeadLetter, refusal: BrokerError): boolean {
    return refusal.code === 'queue-full' && !target.atLeastOnce;
  }

  shouldRetry(_: DeadLetter, error: BrokerError): boolean {
    if (this.state !== 'running') return false;
    if (!this.warned) {
      this.services.log.warn(`dead letters of ${this.queue.label} have to wait: ${error.message}`);
    }
    this.warned = true;
    return true;
  }

  finished({ entry }: DeadLetter, error: BrokerError | undefined): void {
    if (!error || this.state === 'finishing') this.store.remove(entry);
    if (this.republisher.length === 0) this.warned = false;
    if (this.windowFull) this.schedule();
  }

  private schedule(): void {
    if (this.scheduled) return;
    this.scheduled = true;
    this.services.tasks.add(() => this.step());
  }

  private step(): boolean {
    const { waiting, republisher } = this;
    for (let left = DEATHS_PER_STEP; left > 0; left--) {
      this.windowFull =
        republisher.length >= MAX_IN_FLIGHT || republisher.bytes >= MAX_IN_FLIGHT_BYTES;
      const entry = this.state === 'stopped' || this.windowFull ? undefined : waiting.peek();
      if (!entry?.message && !entry?.damaged) {
        if (entry) this.reader.request(waiting);
        this.scheduled = false;
        return false;
      }
      this.send(waiting.shift(), this.nextReason());
    }
    return true;
  }

  private nextReason(): DeathReason {
    const run = this.reasons.at(0)!;
    if (--run.length === 0) this.reasons.shift();
    return run.reason;
  }

  private send(entry: Entry, reason: DeathReason): void {
    const target = this.host.settings.deadLetter;
    if (entry.message) this.observers.died(entry.message, reason);
    if (!entry.message || !target) {
      this.store.remove(entry);
      return;
    }
    const death = { queue: this.queue.name, reason, time: this.services.clock.now() };
    const history = historyWith(entry.message, death);
    const message = deadLetterOf(entry.message, history, target);
    this.republisher.send({ entry, message, history, target }, entry.size);
  }
}
