import { describe, expect, it } from 'vitest';
import { openRaw } from '../../../support/amqp.js';
import { collect, put, setUp } from '../../../support/broker.js';

// Far more than the broker and the buffers of a socket hold between them.
const COUNT = 600;
const body = Buffer.alloc(64 * 1024);

describe('a consumer that stops reading', () => {
  it.each([
    ['auto-ack', true],
    ['no prefetch limit', false],
  ])('with %s leaves the messages for others', async (_, noAck) => {
    const { broker, ch } = await setUp();
    await ch.assertQueue('work');
    const deaf = await openRaw(broker);
    await deaf.call(1, 'basic.consume', { queue: 'work', noAck });
    deaf.socket.pause();

    await put(ch, 'work', Array(COUNT).fill(body));
    const others = await collect(ch, 'work');
    await expect.poll(() => others.length).toBeGreaterThan(COUNT / 2);

    deaf.socket.resume();
    await expect.poll(() => others.length + deaf.inbox.length).toBe(COUNT);
  });
});
