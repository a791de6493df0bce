import type { Socket } from 'node:net';
import { BrokerError, type Message, type Table } from 'warrenmq';
import type { Method } from '../../../protocols/amqp/api.js';
import type {
  Confirm,
  Consumer,
  ConsumerOptions,
  Endpoint,
  EndpointContext,
  EndpointOptions,
} from '../endpoint.js';
import { Unconfirmed } from '../unconfirmed.js';
import type { AmqpUri } from '../uri.js';
import type { Channel } from './channel.js';
import { ClientConnection } from './client-connection.js';
import { logIn } from './login.js';
import { RemoteConsumer } from './remote-consumer.js';
import { RemoteDeclarations } from './remote-declarations.js';

/** An endpoint at another broker, over AMQP 0-9-1. */
export class RemoteEndpoint extends RemoteDeclarations implements Endpoint {
  readonly vhost: string;
  serverProperties: Table = {};
  protected readonly connection: ClientConnection;
  /** The channel for publishing. It is set once the endpoint is open. */
  private publishing: Channel | undefined;
  private readonly unconfirmed = new Unconfirmed();
  private resumeReading: (() => void) | undefined;
  private closing: Promise<void> | undefined;

  constructor(
    private readonly ctx: EndpointContext,
    socket: Socket,
    readonly uri: AmqpUri,
    private readonly options: EndpointOptions,
  ) {
    super();
    this.vhost = uri.vhost ?? options.defaultVhost ?? '/';
    this.connection = new ClientConnection(ctx, socket, {
      drained: () => {
        if (!this.congested) options.drained?.();
      },
      ended: (cause) => {
        const reason = new BrokerError(cause.code, `${uri}: ${cause.message}`, { cause });
        if (this.publishing && !this.closing) options.failed?.(reason);
        this.unconfirmed.abort(reason);
      },
    });
  }

  async open(signal: AbortSignal): Promise<this> {
    const { connection, options } = this;
    signal.addEventListener('abort', () => connection.failed(signal.reason));
    try {
      const { version } = this.ctx.node;
      const properties = { product: 'WarrenMQ', version, connection_name: options.name };
      this.serverProperties = await logIn(connection, this.uri, this.vhost, properties);
      const channel = await connection.openChannel({
        method: (method) => this.confirmed(method),
        content: (message) => options.returned?.(message),
        closed: (reason) => connection.failed(reason),
      });
      await channel.call('confirm.select', { nowait: false });
      this.publishing = channel;
      return this;
    } catch (error) {
      connection.failed(error);
      throw error;
    }
  }

  get congested(): boolean {
    return this.connection.outbox.congested || this.unconfirmed.full;
  }

  get blocked(): string | undefined {
    return this.connection.blocked;
  }

  publish(message: Message, confirm?: Confirm): void {
    const { writer, number, ended } = this.publishing!;
    this.unconfirmed.add(confirm);
    if (ended) this.unconfirmed.abort(ended);
    else writer.publish(number, message, this.options.returned !== undefined);
  }

  consume(queue: string, options: ConsumerOptions): Promise<Consumer> {
    const deliver: ConsumerOptions['deliver'] = (message, tag, redelivered) => {
      if (!this.closing) options.deliver(message, tag, redelivered);
    };
    return new RemoteConsumer(this.connection).start(queue, { ...options, deliver });
  }

  pause(): void {
    if (!this.closing) this.resumeReading ??= this.connection.inbox.pause();
  }

  resume(): void {
    this.resumeReading?.();
    this.resumeReading = undefined;
  }

  close(): Promise<void> {
    this.resume();
    this.closing ??= this.unconfirmed.wait().then(() => this.connection.close());
    return this.closing;
  }

  private confirmed({ name, fields }: Method): boolean {
    if (name !== 'basic.ack' && name !== 'basic.nack') return false;
    const { congested } = this;
    const { tag, multiple } = fields;
    const error =
      name === 'basic.nack'
        ? new BrokerError('queue-full', `${this.uri} has refused a message`)
        : undefined;
    this.unconfirmed.decide(multiple ? 1 : tag, multiple && tag === 0 ? Infinity : tag, error);
    if (congested && !this.congested) this.options.drained?.();
    return true;
  }
}
