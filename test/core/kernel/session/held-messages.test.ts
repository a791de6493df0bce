import { expect, it, vi } from 'vitest';
import { Message } from 'warrenmq';
import { startBroker } from '../../../support/broker.js';
import { openSession } from '../../../support/session.js';

/** Publishes messages that lie in one buffer, as a socket brings them, and holds them all. */
async function holding(count, { type, noAck, congested = false } = {}) {
  const setup = vi.fn();
  const broker = await startBroker({ use: [{ name: 'spy', setup }] });
  const session = await openSession(setup.mock.calls[0][0], { congested });
  const deliveries = [];
  await session.topology.declareQueue({ name: 'q', type });
  await session.consume('q', { noAck, deliver: (delivery) => deliveries.push(delivery) });
  const chunk = Buffer.alloc(64 * 1024);
  const bodies = Array.from({ length: count }, (_, index) => String(index).repeat(100));
  let at = 0;
  for (const body of bodies) {
    const start = at;
    at += Message.create({ routingKey: 'q', body }).data.copy(chunk, at);
    await session.publish(Message.decode(chunk, start, at));
  }
  await broker.clock.advance(3000);
  const inChunk = () => deliveries.filter(({ message }) => message.data === chunk).length;
  return { session, deliveries, bodies, inChunk };
}

it('deliveries that stay unsettled share their buffer while memory allows', async () => {
  expect((await holding(100)).inChunk()).toBe(100);
});

it('direct replies that wait for their requester let go of their buffer', async () => {
  const requester = { type: 'direct-reply', noAck: true, congested: true };
  const { session, deliveries, bodies, inChunk } = await holding(3, requester);
  session.connection.client.congested = false;
  session.connection.drained();
  expect(deliveries.map(({ message }) => String(message.body))).toEqual(bodies);
  expect(inChunk()).toBe(0);
});
