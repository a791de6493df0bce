import { randomBytes } from 'node:crypto';
import {
  BrokerError,
  type Connection,
  type Consumer,
  type Message,
  type QueueBackend,
  type QueueServices,
  type QueueStats,
  type QueueType,
  type Receipt,
  Ring,
} from 'warrenmq';

/** The pseudo-queue that a requester consumes from, and names in `reply-to`. */
export const REPLY_TO = 'amq.rabbitmq.reply-to';
export const REPLY_QUEUE_TYPE = 'direct-reply';
/** The limit on what is kept for a requester that does not read its replies. */
const MAX_WAITING_BYTES = 64 * 1024 * 1024;

/** Passes replies to one consumer, stores nothing, and ends with that consumer. */
class ReplyQueue implements QueueBackend {
  private consumer: Consumer | undefined;
  private readonly waiting = new Ring<Message>();
  private bytes = 0;

  constructor(private readonly services: QueueServices) {}

  enqueue(message: Message, receipt: Receipt | undefined): void {
    if (this.bytes > MAX_WAITING_BYTES) {
      receipt?.refuse(new BrokerError('queue-full', 'the requester does not read its replies'));
      return;
    }
    this.waiting.push(this.consumer?.credit ? message : message.retained());
    this.bytes += message.end - message.start;
    this.credit();
  }

  credit(): void {
    while (this.waiting.length > 0 && this.consumer?.credit) {
      const message = this.waiting.shift()!;
      this.bytes -= message.end - message.start;
      this.consumer.deliver(message, false, undefined);
    }
  }

  async consume(consumer: Consumer): Promise<void> {
    if (this.consumer || !consumer.noAck) {
      throw new BrokerError('precondition-failed', `consume replies from '${REPLY_TO}'`);
    }
    this.consumer = consumer;
  }

  async cancel(consumer: Consumer): Promise<void> {
    if (consumer !== this.consumer) return;
    this.consumer = undefined;
    this.services.delete();
  }

  async stats(): Promise<QueueStats> {
    const consumers = this.consumer ? 1 : 0;
    return { ready: this.waiting.length, readyBytes: this.bytes, unacked: 0, consumers };
  }

  async delete(): Promise<number> {
    this.close();
    return this.purge();
  }

  async purge(): Promise<number> {
    const { length } = this.waiting;
    this.waiting.retain(() => false);
    this.bytes = 0;
    return length;
  }

  close(): void {
    this.consumer?.cancelled(new BrokerError('not-found', 'the reply address is gone'));
  }

  async get(): Promise<undefined> {}

  settle(): void {}
}

export const replyQueueType: QueueType = {
  hidden: true,
  open: (_queue, services) => new ReplyQueue(services),
};

const SECRET_BYTES = 18;

/** Whether a message is for a reply address, which may be gone by now. */
export const isDirectReply = ({ exchange, routingKey }: Message): boolean =>
  exchange === '' &&
  routingKey.length === REPLY_TO.length + 1 + (SECRET_BYTES * 4) / 3 &&
  routingKey.startsWith(`${REPLY_TO}.`);

/** Makes a reply address that cannot be guessed, which the default exchange routes to. */
export async function declareReplyQueue(connection: Connection): Promise<string> {
  const name = `${REPLY_TO}.${randomBytes(SECRET_BYTES).toString('base64url')}`;
  await connection.vhost.declareQueue(
    { name, type: REPLY_QUEUE_TYPE, exclusive: true },
    connection,
  );
  return name;
}
