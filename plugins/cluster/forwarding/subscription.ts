import { BrokerError, type Consumer, type Message, type Table } from 'warrenmq';
import type { Lobby } from './lobby.js';
import type { Feed, Target } from './place.js';

/** What it takes to settle a delivery where it came from. */
export interface Token {
  readonly target: Target;
  readonly inner: unknown;
}

/** A consumer that follows its queue from holder to holder. */
export class Subscription implements Consumer {
  readonly tag: string;
  readonly noAck: boolean;
  readonly exclusive: boolean;
  readonly arguments: Table;
  feed: Feed | undefined;
  private target: Target | undefined;
  private starting: { resolve(): void; reject(error: BrokerError): void } | undefined;
  private deadline = Infinity;
  private over = false;

  /** `ended` runs if the queue ends it. */
  constructor(
    readonly consumer: Consumer,
    private readonly lobby: Lobby,
    private readonly ended: () => void,
  ) {
    this.tag = consumer.tag;
    this.noAck = consumer.noAck;
    this.exclusive = consumer.exclusive;
    this.arguments = consumer.arguments;
  }

  get credit(): number {
    return this.consumer.credit;
  }

  /** Only the first holder has a deadline. A consumer that has started waits for the next. */
  start(deadline: number): Promise<void> {
    return new Promise((resolve, reject) => {
      this.starting = { resolve, reject };
      this.deadline = deadline;
      this.seek();
    });
  }

  deliver(message: Message, redelivered: boolean, inner: unknown): void {
    const token = this.noAck ? undefined : ({ target: this.target!, inner } satisfies Token);
    this.consumer.deliver(message, redelivered, token);
  }

  cancelled(reason: BrokerError): void {
    this.feed = undefined;
    if (reason.code === 'unavailable') queueMicrotask(() => this.seek());
    else this.end(reason);
  }

  async cancel(): Promise<void> {
    this.over = true;
    this.starting?.resolve();
    await this.feed?.cancel();
  }

  end(reason: BrokerError): void {
    if (this.over) return;
    this.over = true;
    this.ended();
    if (this.starting) this.starting.reject(reason);
    else this.consumer.cancelled(reason);
  }

  private seek(): void {
    if (this.over) return;
    this.lobby.submit({
      run: (target) => void this.attach(target),
      fail: (reason) => this.end(reason),
      deadline: this.deadline,
    });
  }

  private async attach(target: Target): Promise<void> {
    if (this.over) return;
    let feed: Feed | undefined;
    try {
      this.target = target;
      this.feed = feed = target.subscribe(this);
      await feed.started;
    } catch (error) {
      if (this.feed === feed) this.cancelled(BrokerError.from(error));
      return;
    }
    this.starting?.resolve();
    this.starting = undefined;
    this.deadline = Infinity;
    feed.wake();
  }
}
