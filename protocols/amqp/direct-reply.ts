import { randomBytes } from 'node:crypto';
import {
  BrokerError,
  type Connection,
  type Consumer,
  forEachPaced,
  type Memory,
  type Message,
  type Pin,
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
/** What is kept in memory for a requester that does not read. Further replies are stored. */
const MAX_HELD_BYTES = 256 * 1024;
/** Added to the size of each reply, so that empty ones count too. */
const OVERHEAD_BYTES = 256;

const costOf = ({ start, end }: Message): number => end - start + OVERHEAD_BYTES;

/** Passes replies to one consumer, and ends with that consumer. No reply survives a restart. */
class ReplyQueue implements QueueBackend {
  private consumer: Consumer | undefined;
  /** The oldest of the replies that wait. */
  private readonly held = new Ring<{ readonly message: Message; readonly pin: Pin }>();
  private heldBytes = 0;
  /** The positions of the others in the ledger, and their costs in the same order. */
  private readonly positions = new Ring<number>();
  private readonly costs = new Ring<number>();
  private storedBytes = 0;
  private reading = false;

  constructor(
    private readonly services: QueueServices,
    private readonly memory: Memory,
  ) {}

  private get length(): number {
    return this.held.length + this.positions.length;
  }

  enqueue(message: Message, receipt: Receipt | undefined): void {
    const { ledger } = this.services;
    const cost = costOf(message);
    const fits = this.heldBytes + cost <= MAX_HELD_BYTES && !this.memory.exhausted;
    if (this.length === 0 && this.consumer?.credit)
      this.consumer.deliver(message, false, undefined);
    else if (fits && this.positions.length === 0) this.hold(message.retained());
    else if (ledger.failure) receipt?.refuse(ledger.failure);
    else {
      this.positions.push(ledger.append(message, false));
      this.costs.push(cost);
      this.storedBytes += cost;
    }
  }

  credit(): void {
    while (this.held.length > 0 && this.consumer?.credit) {
      this.consumer.deliver(this.takeHeld(), false, undefined);
    }
    if (!this.reading && this.positions.length > 0 && this.consumer?.credit) void this.readStored();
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
    const readyBytes = this.heldBytes + this.storedBytes - this.length * OVERHEAD_BYTES;
    return { ready: this.length, readyBytes, unacked: 0, consumers };
  }

  async delete(): Promise<number> {
    const purged = this.purge();
    this.close();
    return purged;
  }

  async purge(): Promise<number> {
    const { length } = this;
    while (this.held.length > 0) this.takeHeld();
    const stored = Array.from({ length: this.positions.length }, () => this.takeStored());
    await forEachPaced(stored, (position) => this.services.ledger.remove(position));
    return length;
  }

  close(): void {
    while (this.held.length > 0) this.takeHeld();
    this.consumer?.cancelled(new BrokerError('not-found', 'the reply address is gone'));
    this.consumer = undefined;
  }

  async get(): Promise<undefined> {}

  settle(): void {}

  private hold(message: Message): void {
    this.held.push({ message, pin: this.memory.pin(message) });
    this.heldBytes += costOf(message);
  }

  private takeHeld(): Message {
    const { message, pin } = this.held.shift()!;
    this.memory.unpin(pin);
    this.heldBytes -= costOf(message);
    return message;
  }

  /** Takes the oldest stored reply off the list, and returns its position. */
  private takeStored(): number {
    this.storedBytes -= this.costs.shift()!;
    return this.positions.shift()!;
  }

  /** Brings the next few stored replies into memory, and delivers them. */
  private async readStored(): Promise<void> {
    const { ledger } = this.services;
    const batch: number[] = [];
    let bytes = 0;
    while (batch.length < this.positions.length && bytes < MAX_HELD_BYTES) {
      bytes += this.costs.at(batch.length)!;
      batch.push(this.positions.at(batch.length)!);
    }
    this.reading = true;
    try {
      await this.memory.withRoom(bytes, async () => {
        const messages = await ledger.read(batch);
        // It has been purged or closed meanwhile.
        if (!this.consumer || this.positions.at(0) !== batch[0]) return;
        for (const message of messages) {
          ledger.remove(this.takeStored());
          if (message) this.hold(message);
        }
      });
    } catch (error) {
      this.consumer?.cancelled(BrokerError.from(error));
      this.consumer = undefined;
      this.services.delete();
    }
    this.reading = false;
    this.credit();
  }
}

export function replyQueueType(memory: Memory): QueueType {
  return { hidden: true, open: (_queue, services) => new ReplyQueue(services, memory) };
}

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
