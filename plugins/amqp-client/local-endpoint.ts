import {
  BrokerError,
  type Connection,
  type Declarations,
  ForwardingDeclarations,
  type Message,
  type PublishOptions,
  Ring,
  type Session,
  type Subscription,
} from 'warrenmq';
import { isOperator, localPeer, localUser } from './access.js';
import type {
  Confirm,
  Consumer,
  ConsumerOptions,
  Endpoint,
  EndpointContext,
  EndpointOptions,
} from './endpoint.js';
import { Unconfirmed } from './unconfirmed.js';
import type { AmqpUri } from './uri.js';

/** What is taken from the queues in one turn of the event loop, so that other clients get theirs. */
const MAX_BYTES_PER_TURN = 1024 * 1024;
/** Counted for each message besides its bytes. */
const OVERHEAD_BYTES = 512;

interface Arrival {
  readonly session: Session;
  readonly options: ConsumerOptions;
  readonly message: Message;
  readonly tag: number;
  readonly redelivered: boolean;
}

/** An endpoint at this broker. It works through sessions, so permissions, limits and alarms apply. */
export class LocalEndpoint extends ForwardingDeclarations implements Endpoint {
  readonly vhost: string;
  readonly serverProperties = {};
  blocked: string | undefined;
  private readonly client = {
    congested: false,
    closed: (reason: BrokerError) => this.fail(reason),
    overdue: (_: Session, reason: BrokerError) => this.fail(reason),
    blocked: (reason?: string) => {
      this.blocked = reason;
    },
  };
  // These three are set by `open`, before anyone gets the endpoint.
  private connection!: Connection;
  private session!: Session;
  private publishOptions!: PublishOptions;
  private lastSession = 0;
  /** The sessions whose consumer the caller has, and has not closed. */
  private readonly started = new Set<Session>();
  private readonly unconfirmed = new Unconfirmed();
  /** The messages behind one that the session has made wait. */
  private readonly unsent = new Ring<Message>();
  private waiting = false;
  private readonly arrivals = new Ring<Arrival>();
  private arrivedBytes = 0;
  private scheduled = false;
  private paused = false;
  private ended: BrokerError | undefined;
  private closing: Promise<void> | undefined;

  constructor(
    readonly uri: AmqpUri,
    private readonly options: EndpointOptions,
  ) {
    super();
    this.vhost = uri.vhost ?? options.defaultVhost ?? '/';
  }

  async open(ctx: EndpointContext): Promise<this> {
    const { vhost, client, options } = this;
    const peer = localPeer(ctx, options.user);
    const user = await localUser(ctx, this.uri, options.user, peer);
    const properties = { connection_name: options.name };
    const request = { protocol: 'in-process', peer, user, vhost, client, properties };
    this.connection = await ctx.connect(request);
    try {
      this.session = this.connection.openSession(++this.lastSession);
    } catch (error) {
      await this.connection.close();
      throw error;
    }
    this.publishOptions = {
      pipelined: true,
      anyUserId: isOperator(user),
      returned: options.returned,
      confirm: (error) => {
        const { congested } = this;
        this.unconfirmed.decideOldest(error);
        if (congested && !this.congested) options.drained?.();
      },
    };
    return this;
  }

  get congested(): boolean {
    return this.waiting || this.unconfirmed.full;
  }

  publish(message: Message, confirm?: Confirm): void {
    this.unconfirmed.add(confirm);
    if (this.ended) this.unconfirmed.abort(this.ended);
    else if (this.waiting) this.unsent.push(message);
    else this.send(message);
  }

  async consume(queue: string, options: ConsumerOptions): Promise<Consumer> {
    if (this.ended) throw this.ended;
    const session = this.connection.openSession(++this.lastSession);
    const { prefetch, noAck = false, exclusive = false, tag = '' } = options;
    const close = (): Promise<void> => releaseAndClose(session);
    const subscribe = (): Promise<Subscription> =>
      session.consume(queue, {
        prefetch,
        noAck,
        exclusive,
        tag,
        arguments: options.arguments ?? {},
        deliver: ({ message, tag, redelivered }) =>
          this.arrive({ session, options, message, tag, redelivered }),
        // The queue may be in the middle of its own deletion.
        cancelled: (reason) =>
          setImmediate(() => (options.cancelled ? options.cancelled(reason) : this.fail(reason))),
      });
    let subscription = await subscribe().catch((error) =>
      close().then(() => Promise.reject(error)),
    );
    // The caller gets its consumer before the next turn.
    this.started.add(session);
    this.schedule();
    return {
      settle: (tag, outcome) => {
        if (this.started.has(session) && !this.ended) session.settle(tag, outcome);
      },
      cancel: () => subscription.cancel(),
      renew: async () => {
        subscription = await subscribe();
      },
      close: () => {
        this.started.delete(session);
        return close();
      },
    };
  }

  pause(): void {
    this.paused = true;
  }

  resume(): void {
    this.paused = false;
    this.schedule();
  }

  close(): Promise<void> {
    this.paused = true;
    this.closing ??= this.unconfirmed
      .wait()
      .then(() => this.end(new BrokerError('connection-forced', 'the link is closed')));
    return this.closing;
  }

  protected get topology(): Declarations {
    if (this.ended) throw this.ended;
    return this.session.topology;
  }

  private send(message: Message): void {
    try {
      const waiting = this.session.publish(message, this.publishOptions);
      if (!waiting) return;
      this.waiting = true;
      waiting.then(
        () => this.sendRest(),
        (error) => this.fail(error),
      );
    } catch (error) {
      this.fail(error);
    }
  }

  private sendRest(): void {
    this.waiting = false;
    while (this.unsent.length > 0 && !this.waiting && !this.ended) this.send(this.unsent.shift()!);
    if (!this.congested && !this.ended) this.options.drained?.();
  }

  /** Deliveries wait for the next turn, since their queue must not be entered while it dispatches. */
  private arrive(arrival: Arrival): void {
    this.arrivals.push(arrival);
    this.arrivedBytes += arrival.message.end - arrival.message.start + OVERHEAD_BYTES;
    if (this.arrivedBytes >= MAX_BYTES_PER_TURN) this.client.congested = true;
    this.schedule();
  }

  private schedule(): void {
    if (this.scheduled) return;
    this.scheduled = true;
    setImmediate(() => this.dispatch());
  }

  private dispatch(): void {
    const { arrivals } = this;
    this.scheduled = false;
    try {
      while (arrivals.length > 0 && !this.paused && !this.ended) {
        const { session, options, message, tag, redelivered } = arrivals.at(0)!;
        const isStarted = this.started.has(session);
        if (!isStarted && this.connection.sessions.has(session)) return;
        arrivals.shift();
        if (isStarted) options.deliver(withoutRoutingNotes(message), tag, redelivered);
      }
    } catch (error) {
      this.fail(error);
    }
    if (arrivals.length > 0) return;
    this.arrivedBytes = 0;
    if (!this.client.congested) return;
    this.client.congested = false;
    this.connection.drained();
  }

  private fail(error: unknown): void {
    if (this.ended) return;
    const reason = BrokerError.from(error);
    this.ended = reason;
    // Without a session it is still opening, and `open` rejects.
    if (!this.session) return;
    if (!this.closing) this.options.failed?.(reason);
    this.closing ??= this.end(reason);
    this.unconfirmed.abort(reason);
  }

  private end(reason: BrokerError): Promise<void> {
    this.ended ??= reason;
    this.unconfirmed.abort(reason);
    const closed = [...this.started].map(releaseAndClose);
    return Promise.all([...closed, this.connection.close()]).then(() => {});
  }
}

/** A link only forwards, so the deliveries that it returns must not count as failed attempts. */
function releaseAndClose(session: Session): Promise<void> {
  session.settle(0, 'release', true, { attempted: false });
  return session.close();
}

/**
 * The keys of a `BCC` header and the mark of an operator's move were for the way into the source, and
 * would not cross a socket either. With the mark, a full `drop-head` queue would refuse the message.
 */
function withoutRoutingNotes(message: Message): Message {
  if (!message.copyKeys && !message.annotation('moved')) return message;
  return message.with({ annotations: { keys: undefined, moved: undefined } });
}
