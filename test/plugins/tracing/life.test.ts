import { expect, test } from 'vitest';
import { collect, publish, put, setUp } from '../../support/broker.js';

const plugins = { tracing: { vhosts: ['/'] }, 'delayed-message': {} };
const traceId = '4bf92f3577b34da6a3ce929d0e0e4736';
const traceparent = `00-${traceId}-00f067aa0ba902b7-01`;

const events = async (broker, ...args) => (await broker.command('list_trace_events', ...args)).rows;
const steps = async (broker, ...args) =>
  (await events(broker, ...args)).map(({ event, queues }) => `${event} ${queues}`.trim());

test('a message is followed through a delay, expiry, rejection and its ack', async () => {
  const { broker, ch } = await setUp({ plugins });
  const to = (queue) => ({ deadLetterExchange: '', deadLetterRoutingKey: queue });
  await ch.assertQueue('a', { messageTtl: 1000, ...to('b') });
  await ch.assertQueue('b', to('c'));
  await ch.assertQueue('c');
  await ch.assertExchange('x', 'x-delayed-message', { arguments: { 'x-delayed-type': 'fanout' } });
  await ch.bindQueue('a', 'x', '');
  await ch.consume('b', (message) => ch.reject(message, !message.fields.redelivered));
  await ch.consume('c', (message) => ch.ack(message));
  await publish(ch, 'x', '', 'body', { messageId: 'm', headers: { traceparent, 'x-delay': 500 } });
  await publish(ch, '', 'nowhere', 'other');
  await broker.clock.advance(5000);

  await expect
    .poll(() => steps(broker, traceId))
    .toEqual([
      ...['published', 'held', 'routed a', 'expired a', 'dead-lettered a'],
      ...['routed b', 'delivered b', 'requeued b', 'delivered b', 'rejected b', 'dead-lettered b'],
      ...['routed c', 'delivered c', 'acked c'],
    ]);
  const life = await events(broker, traceparent);
  expect(await events(broker, 'm')).toEqual(life);
  expect(await events(broker, life[0].life)).toEqual(life);
});

test('messages without any id are told apart, and consumers see nothing of it', async () => {
  const { broker, ch } = await setUp({ plugins });
  await ch.assertQueue('q', { maxLength: 1 });
  await put(ch, 'nowhere', 'a');
  await put(ch, 'q', 'bc');
  const [a, b] = (await events(broker)).filter(({ event }) => event === 'published');
  expect(await steps(broker, a.life)).toEqual(['published', 'unroutable']);
  expect(await steps(broker, b.life)).toEqual(['published q', 'routed q', 'dropped q']);
  const got = await collect(ch, 'q');
  await expect.poll(() => got[0]?.properties.headers).toEqual({});
});

test('the history keeps the latest events, and can be read from a number on', async () => {
  const { broker, ch } = await setUp({ plugins: { tracing: { vhosts: ['/'], history: 4 } } });
  await put(ch, 'nowhere', 'abcde');
  const numbers = async (...args) => (await events(broker, ...args)).map(({ number }) => number);
  expect(await numbers()).toEqual([7, 8, 9, 10]);
  expect(await numbers('--after', '9')).toEqual([10]);
});
