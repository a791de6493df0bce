import type { Channel } from 'amqplib';

interface Interest {
  readonly exchange: string;
  readonly key?: string;
  readonly headers?: Record<string, unknown>;
}

/** Binds a queue of its own to an exchange, and prints what arrives under this name. */
export async function subscribe(channel: Channel, name: string, interest: Interest): Promise<void> {
  const { queue } = await channel.assertQueue('', { exclusive: true });
  await channel.bindQueue(queue, interest.exchange, interest.key ?? '', interest.headers);
  await channel.consume(queue, (message) => console.log(`${name} got ${message?.content}`), {
    noAck: true,
  });
}
