import { BrokerError, type Outcome } from 'warrenmq';
import { ACK, type Fields } from '../../../protocols/amqp/api.js';
import type { Consumer, ConsumerOptions } from '../endpoint.js';
import type { Channel } from './channel.js';
import type { ClientConnection } from './client-connection.js';

/** A subscription at another broker. It has a channel to itself, so its tags have no gaps. */
export class RemoteConsumer implements Consumer {
  // Set by `start`, before anyone gets the consumer.
  private channel!: Channel;
  private request!: Fields<'basic.consume'>;
  /** The consumer tag, while it is subscribed. */
  private tag: string | undefined;
  /** Every delivery up to this tag is settled. */
  private settledUpTo = 0;
  private readonly settledBeyond = new Set<number>();
  /** The last tag of a run of acks that has yet to be sent, or 0. */
  private unsentAck = 0;
  /** Set if it polls. `room` is what is left of its prefetch. */
  private polling: { readonly queue: string; room: number; busy: boolean } | undefined;
  private closing: Promise<void> | undefined;

  constructor(private readonly connection: ClientConnection) {}

  async start(queue: string, options: ConsumerOptions): Promise<this> {
    const { connection } = this;
    const { prefetch, noAck = false, exclusive = false, tag = '' } = options;
    let started = false;
    this.channel = await connection.openChannel({
      content: (message, number, redelivered) => {
        if (!this.closing) options.deliver(message, number, redelivered);
        if (this.polling) this.polling.busy = false;
        this.poll();
      },
      method: ({ name }) => {
        if (name === 'basic.get-empty') return options.polling === true;
        if (name !== 'basic.cancel') return false;
        const text = `the server has cancelled the consumer of queue '${queue}'`;
        const reason = new BrokerError('not-found', text);
        if (options.cancelled) options.cancelled(reason);
        else connection.failed(reason);
        return true;
      },
      closed: (reason) => {
        if (started) connection.failed(reason);
      },
    });
    await this.channel.call('basic.qos', { size: 0, count: prefetch, global: false });
    if (options.polling) {
      started = true;
      this.polling = { queue, room: prefetch, busy: false };
      this.poll();
      return this;
    }
    const flags = { noLocal: false, noAck, exclusive, nowait: false };
    this.request = { ticket: 0, queue, tag, ...flags, arguments: options.arguments ?? {} };
    await this.renew();
    started = true;
    return this;
  }

  settle(tag: number, outcome: Outcome): void {
    const { channel, settledBeyond } = this;
    if (channel.ended || this.closing) return;
    const inOrder = tag === this.settledUpTo + 1;
    if (inOrder) this.settledUpTo = tag;
    else settledBeyond.add(tag);
    while (settledBeyond.size > 0 && settledBeyond.delete(this.settledUpTo + 1)) this.settledUpTo++;

    if (outcome !== 'ack') channel.send('basic.reject', { tag, requeue: outcome !== 'reject' });
    else if (!inOrder) channel.writer.confirm(channel.number, ACK, tag, false);
    else {
      if (this.unsentAck === 0) channel.writer.defer(this);
      this.unsentAck = tag;
    }
    if (this.polling) this.polling.room++;
    this.poll();
  }

  private poll(): void {
    const { polling } = this;
    if (!polling || polling.busy || polling.room === 0 || this.closing) return;
    polling.busy = true;
    polling.room--;
    this.channel.send('basic.get', { ticket: 0, queue: polling.queue, noAck: false });
  }

  /** The writer calls this at the end of the turn. */
  flush(): void {
    const { channel, unsentAck } = this;
    if (unsentAck > 0 && !channel.ended)
      channel.writer.confirm(channel.number, ACK, unsentAck, true);
    this.unsentAck = 0;
  }

  async renew(): Promise<void> {
    this.tag = (await this.channel.call('basic.consume', this.request)).tag;
  }

  async cancel(): Promise<void> {
    if (this.closing) return;
    const { channel, polling, tag } = this;
    this.polling = this.tag = undefined;
    // Any reply comes after that to the last fetch.
    if (polling) await channel.call('basic.qos', { size: 0, count: 0, global: false });
    else if (tag !== undefined) await channel.call('basic.cancel', { tag, nowait: false });
  }

  /**
   * A prefetch applies only to later subscriptions, so this subscribes anew. A second subscription
   * lasts meanwhile, or an auto-delete queue would be deleted.
   */
  async raisePrefetch(count: number): Promise<void> {
    const { channel, request } = this;
    const second = this.tag && (await channel.call('basic.consume', { ...request, tag: '' }));
    await channel.call('basic.qos', { size: 0, count, global: false });
    if (!second) return;
    await this.cancel();
    await this.renew();
    await channel.call('basic.cancel', { tag: second.tag, nowait: false });
  }

  close(): Promise<void> {
    this.flush();
    this.closing ??= this.connection.closeChannel(this.channel);
    return this.closing;
  }
}
