import { Deferred } from '../../collections/deferred.js';
import { forEachPaced } from '../../collections/paced.js';
import type { PublishOptions } from '../../contracts/index.js';
import { BrokerError } from '../../message/errors.js';
import type { Message } from '../../message/message.js';
import { Receipt } from '../../message/receipt.js';
import type { Logs } from '../store/logs.js';
import type { KernelExchange } from '../topology/exchange.js';
import type { FoundRoute } from '../topology/route-search.js';
import type { Routing } from '../topology/routing.js';
import type { WaitingMessage } from '../topology/routing-backlog.js';
import { TransactionJournal } from '../topology/transaction-journal.js';
import { JournaledAcks } from './journaled-acks.js';
import type { KernelSession } from './session.js';
import type { Settlements } from './settlements.js';

// Costs are in enqueues or settlements, each of which takes about a microsecond.
const MAX_COST_AT_ONCE = 16_384;
const COST_PER_STEP = 2048;
const BYTES_PER_COST = 2048;

/** A message that waits in a transaction. */
export interface Publish {
  exchange: KernelExchange;
  message: Message;
  readonly options: PublishOptions;
  /** Whether it has been through the `publish` hook. */
  intercepted: boolean;
  /** Where it goes. Without this, it is routed at the commit. */
  found: FoundRoute | undefined;
}

const costOfWriting = ({ message }: Publish): number =>
  1 + (message.end - message.start) / BYTES_PER_COST;

/** A message that is not routed yet may take every binding of its exchange. */
const costOfSending = (one: Publish): number =>
  costOfWriting(one) + (one.found?.queues.length ?? one.exchange.outgoing.size);

function areMany(publishes: readonly Publish[]): boolean {
  let cost = 0;
  for (const one of publishes) {
    cost += costOfSending(one);
    if (cost > MAX_COST_AT_ONCE) return true;
  }
  return false;
}

/** Whether a crash could leave the message in a queue. */
const mayBeStored = ({ found }: Publish): boolean =>
  found?.queues.some(({ stored }) => stored) ?? true;

/** Whether the names of its queues say all about where it goes. */
const hasPlainRoute = ({ found }: Publish): boolean => found !== undefined && !found.changed;

const storedQueuesOf = (one: Publish): string[] | undefined =>
  hasPlainRoute(one)
    ? one.found!.queues.filter(({ stored }) => stored).map(({ name }) => name)
    : undefined;

/**
 * Whether the journal can route from these after a crash. Every exchange on the way must still be
 * there then, and none may wait for an answer that it might not get.
 */
function areRoutableAfterCrash(exchanges: Iterable<KernelExchange>): boolean {
  // A set's loop also visits what is added meanwhile.
  const reached = new Set(exchanges);
  for (const { stored, isAsync, alternate, outgoing, vhost } of reached) {
    if (!stored || isAsync) return false;
    const next = alternate ? vhost.exchanges.get(alternate) : undefined;
    if (next) reached.add(next);
    for (const { destination } of outgoing.values()) {
      if (destination.kind === 'exchange') reached.add(destination);
    }
  }
  return true;
}

/**
 * Applies a transaction: first its messages and then, unless one is refused, its settlements. Most
 * take one atomic step. One that is large, or waits for a router, is kept atomic by the journal.
 */
export class TransactionCommit {
  private readonly outcome = new Deferred();
  private readonly receipt = new Receipt(({ error }) => this.conclude(error));
  /** No atomic step includes all the messages, so the settlements wait until those are durable. */
  private settlesLast: boolean;
  private number: number | undefined;
  private acks: JournaledAcks | undefined;

  constructor(
    private readonly session: KernelSession,
    private readonly publishes: readonly Publish[],
    /** Absent once they are applied. */
    private settlements: Settlements | undefined,
    private readonly routing: Routing,
    private readonly logs: Logs,
    private readonly clustered: boolean,
  ) {
    this.settlesLast = clustered;
  }

  /** Resolves when the transaction is durable. */
  run(): Promise<void> {
    const { receipt } = this;
    const { publisher } = this.session;
    const refuse = (error: unknown): void => receipt.refuse(BrokerError.from(error));
    const begin = (): undefined | Promise<void> =>
      this.routing.hasAsyncRouters ? this.findRoutes().then(() => this.apply()) : this.apply();
    let applying: Promise<void> | undefined;
    try {
      applying = publisher.sending ? publisher.sending.then(begin) : begin();
    } catch (error) {
      refuse(error);
    }
    if (applying) publisher.waitUntilSent(applying.catch(refuse).then(() => receipt.release()));
    else receipt.release();
    return this.outcome.promise;
  }

  private get hasManySettlements(): boolean {
    return (this.settlements?.count ?? 0) > MAX_COST_AT_ONCE;
  }

  /** A cluster has none, as no atomic step spans its logs. */
  private get journal(): TransactionJournal | undefined {
    const { vhost } = this.session.connection;
    if (this.clustered || vhost.deleted) return undefined;
    vhost.journal ??= new TransactionJournal(vhost, this.logs);
    return vhost.journal;
  }

  private numberIn(journal: TransactionJournal): number {
    this.number ??= journal.begin();
    return this.number;
  }

  /** No atomic step can wait, so async routers are asked before it. A refusal ends the search. */
  private async findRoutes(): Promise<void> {
    await this.session.routing();
    await forEachPaced(this.publishes, (one) => one.found ?? this.findRoute(one));
  }

  private async findRoute(one: Publish): Promise<void> {
    if (this.receipt.error || !this.intercept(one)) return;
    try {
      one.found = await this.routing.findRoute(one.exchange, one.message);
    } catch (error) {
      this.receipt.refuse(BrokerError.from(error));
    }
  }

  /** Returns a promise if that takes more than this turn of the event loop. */
  private apply(): undefined | Promise<void> {
    if (this.receipt.error) return undefined;
    const hasManyMessages = areMany(this.publishes);
    const sending =
      hasManyMessages || this.hasManySettlements ? this.sendLarge(hasManyMessages) : this.atOnce();
    return sending || this.acks ? this.settleAfter(sending) : undefined;
  }

  // The messages

  private async sendLarge(hasManyMessages: boolean): Promise<void> {
    const { publishes, settlements, journal } = this;
    if (settlements && journal) await this.journalAcksInSteps(settlements, journal);
    if (!hasManyMessages) return this.atOnce();
    if (!journal || !publishes.some(mayBeStored)) return this.inSteps();
    if (settlements && !this.acks) return this.atOnce();
    if (areRoutableAfterCrash(await this.exchangesOf(() => true)))
      return this.throughJournal(journal, false);
    // With async routers, the commit has begun by finding the routes.
    if (!this.routing.hasAsyncRouters) await this.findRoutes();
    if (this.receipt.error) return undefined;
    const others = await this.exchangesOf((one) => !hasPlainRoute(one));
    return areRoutableAfterCrash(others) ? this.throughJournal(journal, true) : this.atOnce();
  }

  private async exchangesOf(test: (one: Publish) => boolean): Promise<Set<KernelExchange>> {
    const exchanges = new Set<KernelExchange>();
    await forEachPaced(this.publishes, (one) => test(one) && exchanges.add(one.exchange));
    return exchanges;
  }

  private atOnce(): undefined | Promise<void> {
    return this.step(() => {
      for (const one of this.publishes) this.send(one, this.receipt);
      this.commitSettlements();
    });
  }

  private async inSteps(): Promise<void> {
    await this.forEach(this.publishes, costOfSending, (one) => this.send(one, this.receipt));
    await this.step(() => this.commitSettlements());
  }

  /**
   * Sends in steps, and yet all or nothing, even if the broker or its disk fails meanwhile. Writing
   * the messages `withQueues` costs more, but then a start need not route them.
   */
  private async throughJournal(journal: TransactionJournal, withQueues: boolean): Promise<void> {
    const transaction = this.numberIn(journal);
    const written: Publish[] = [];
    const positions: number[] = [];
    await this.forEach(this.publishes, withQueues ? costOfSending : costOfWriting, (one) => {
      if (!this.intercept(one)) return;
      const queues = withQueues ? storedQueuesOf(one) : undefined;
      positions.push(journal.add(transaction, one.message, queues));
      written.push(one);
    });
    let committed = false;
    await this.forEach(written, costOfSending, (one, index) => {
      const { failure } = journal;
      if (failure) this.receipt.refuse(failure);
      else if (index === 0) {
        journal.commit(positions.at(-1)!);
        this.acks?.commit();
        committed = true;
      }
      const position = positions[index]!;
      if (committed && !failure) {
        if (this.send(one, this.receipt, position)) return;
      } else if (committed) {
        // Queues and routers refuse messages while the storage fails, but the rest must follow the first.
        this.logs.despiteFailure(() => this.send(one, undefined));
      }
      journal.remove(position);
    });
  }

  /** Runs the `publish` hook, once. Returns false if the message is refused. */
  private intercept(one: Publish): boolean {
    if (one.intercepted) return true;
    const { publisher } = this.session;
    try {
      one.message = publisher.intercept(one.message);
      one.exchange = publisher.exchangeOf(one.message, one.exchange);
      one.intercepted = true;
    } catch (error) {
      this.receipt.refuse(BrokerError.from(error));
    }
    return one.intercepted;
  }

  /**
   * Returns true if the message waits for a router. If it is in the journal at `position`, it then
   * stays there, as a start routes the messages in the order of their positions.
   */
  private send(one: Publish, receipt: Receipt | undefined, position?: number): boolean {
    if (!this.intercept(one)) return false;
    const { session } = this;
    const { publisher } = session;
    const origin = { session, sender: publisher, found: one.found };
    const { lateWrites } = session.connection.vhost;
    let waiting: WaitingMessage | undefined;
    try {
      waiting = publisher.send(one.exchange, one.message, one.options, receipt, origin);
      if (waiting) this.journalUntilRouted(waiting, position);
    } catch (error) {
      this.receipt.refuse(BrokerError.from(error));
    }
    this.checkSent(lateWrites);
    return waiting !== undefined;
  }

  /** A gate or a `hold` stands before its async router, or before that of an earlier message. */
  private journalUntilRouted(waiting: WaitingMessage, written: number | undefined): void {
    const { journal } = this;
    const { receipt } = waiting;
    if (!journal || !receipt) return;
    const { conclude, fail } = waiting;
    const position = written ?? journal.add(this.numberIn(journal), waiting.message);
    journal.commit(position);
    waiting.conclude = (enqueue) => {
      const { lateWrites } = this.session.connection.vhost;
      this.logs.atomically(() => {
        conclude(enqueue);
        this.checkSent(lateWrites);
        journal.remove(position);
      }, receipt);
    };
    waiting.fail = (error) => {
      fail(error);
      this.acks?.revoke();
      journal.remove(position);
    };
  }

  /** Call it in the atomic step of a message, so that no crash leaves the acks without the message. */
  private checkSent(lateWritesBefore: number): void {
    this.settlesLast ||= this.session.connection.vhost.lateWrites !== lateWritesBefore;
    if (this.settlesLast || this.receipt.error) this.acks?.revoke();
  }

  // The settlements

  private async journalAcksInSteps(
    settlements: Settlements,
    journal: TransactionJournal,
  ): Promise<void> {
    const acks = new JournaledAcks(journal, this.numberIn(journal));
    const rest = settlements.copy();
    while (!rest.empty && acks.complete) await this.step(() => acks.add(rest.shiftBatch(false)));
    this.keepIfComplete(acks);
  }

  private keepIfComplete(acks: JournaledAcks): void {
    if (acks.complete) this.acks = acks;
    else acks.discard();
  }

  /** Call it in the atomic step of the last message. */
  private commitSettlements(): void {
    const { settlements, session } = this;
    if (!settlements || this.settlesLast || this.receipt.error) return;
    if (this.acks) this.acks.commit();
    else if (session.publisher.backlog) this.journalAcksAtOnce(settlements);
    else this.settleAtOnce(settlements);
  }

  private journalAcksAtOnce(settlements: Settlements): void {
    const { journal } = this;
    if (!journal) return;
    const acks = new JournaledAcks(journal, this.numberIn(journal));
    for (const rest = settlements.copy(); !rest.empty; ) acks.add(rest.shiftBatch(false));
    this.keepIfComplete(acks);
    this.acks?.commit();
  }

  /** Applies the settlements whose acks are committed in the journal, once all messages are routed. */
  private async settleAfter(sending: Promise<void> | undefined): Promise<void> {
    await sending;
    if (this.acks?.committed) await this.session.routing();
    if (this.acks?.committed) await this.settleInSteps(this.settlements!, this.receipt);
  }

  private settleAtOnce(settlements: Settlements): void {
    this.settlements = undefined;
    while (!settlements.empty) this.session.settler.applyNext(settlements);
  }

  private async settleInSteps(settlements: Settlements, receipt: Receipt): Promise<void> {
    const { settler } = this.session;
    this.settlements = undefined;
    this.acks?.commit();
    while (!settlements.empty) await this.step(() => settler.applyNext(settlements), receipt);
    await this.step(() => this.acks?.discard(), receipt);
  }

  /** The messages are durable, or one of them has been refused. */
  private conclude(error: BrokerError | undefined): void {
    const { settlements, session, outcome } = this;
    if (error) {
      // The deliveries stay unsettled, so that the client can try again.
      this.acks?.discard();
      settlements?.cancel();
      if (settlements && session.closed) session.settle(0, 'release', true);
      outcome.reject(error);
    } else if (settlements && (this.acks || this.hasManySettlements)) {
      const settled = new Receipt((it) =>
        it.error ? outcome.reject(it.error) : outcome.resolve(),
      );
      this.settleInSteps(settlements, settled).then(() => settled.release(), outcome.reject);
    } else {
      if (settlements) this.settleAtOnce(settlements);
      outcome.resolve();
    }
  }

  // Steps

  private async forEach(
    publishes: readonly Publish[],
    costOf: (one: Publish) => number,
    visit: (one: Publish, index: number) => void,
  ): Promise<void> {
    for (let next = 0; next < publishes.length; ) {
      await this.step(() => {
        for (let cost = 0; cost < COST_PER_STEP && next < publishes.length; next++) {
          cost += costOf(publishes[next]!);
          visit(publishes[next]!, next);
        }
      });
    }
  }

  private step(work: () => void, receipt = this.receipt): undefined | Promise<void> {
    return this.routing.pacer.run(this.session.publisher, undefined, () =>
      this.logs.atomically(work, receipt),
    );
  }
}
