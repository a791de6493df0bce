import { expect, test } from 'vitest';
import { collect, drain, openChannel, publish, startBroker, texts } from '../../support/broker.js';
import { bindQueue, declareDelayed, delay, HOUR, setUpDelayed, waiting } from './set-up.js';

test('a message waits for its delay, and arrives unchanged but for a negated x-delay', async () => {
  const { broker, ch } = await setUpDelayed();
  const got = await collect(ch, 'q');
  expect(await delay(ch, 'a', HOUR, { messageId: 'm', headers: { n: 1 } })).toBe('ack');
  await broker.clock.advance(HOUR - 60_000);
  expect(await waiting(broker)).toBe(1);
  await broker.clock.advance(60_000);
  await expect.poll(() => texts(got)).toEqual(['a']);
  expect(got[0].fields).toMatchObject({ exchange: 'later', routingKey: 'k' });
  expect(got[0].properties).toMatchObject({ messageId: 'm', headers: { n: 1, 'x-delay': -HOUR } });
});

test('a message that is due is in its queue once the test clock has advanced', async () => {
  const { broker, ch } = await setUpDelayed();
  for (let round = 0; round < 200; round++) {
    await delay(ch, 'a', HOUR);
    await broker.clock.advance(HOUR);
    expect(await drain(ch, 'q')).toEqual(['a']);
  }
});

test('no message is early, even by a fraction of a millisecond', async () => {
  const { ch } = await setUpDelayed();
  const lateness = [];
  const measure = ({ content }) => lateness.push(performance.now() - Number(content));
  await ch.consume('q', measure, { noAck: true });
  for (let wait = 1; wait <= 200; wait++) await delay(ch, String(performance.now() + wait), wait);
  await expect.poll(() => lateness.length).toBe(200);
  expect(Math.min(...lateness)).toBeGreaterThanOrEqual(0);
});

test('messages leave by due time, and with equal delays in the order of publishing', async () => {
  const { broker, ch } = await setUpDelayed();
  const got = await collect(ch, 'q');
  const hours = Array.from({ length: 9000 }, (_, index) => 3 - (index % 3));
  await Promise.all(hours.map((count, index) => delay(ch, `${index}`, count * HOUR)));
  await broker.clock.advance(3 * HOUR);
  await expect.poll(() => got.length).toBe(hours.length);
  expect(texts(got).map(Number)).toEqual([...hours.keys()].sort((a, b) => hours[a] - hours[b]));
});

test('messages larger than the read-ahead come through, in order', async () => {
  const { broker, ch } = await setUpDelayed();
  const got = await collect(ch, 'q');
  for (const letter of 'abcde') await delay(ch, letter.repeat(9 * 1024 * 1024), HOUR);
  await broker.clock.advance(HOUR);
  await expect
    .poll(() => got.map(({ content }) => content.toString('utf8', 0, 1)).join(''))
    .toBe('abcde');
});

test.each([
  ['a string', '3600000'],
  ['a double', 3_600_000.5],
  ['a float', { '!': 'float', value: HOUR }],
  ['a long', { '!': 'long', value: HOUR }],
  ['a decimal', { '!': 'decimal', value: { places: 1, digits: HOUR * 10 } }],
])('x-delay may be %s', async (_, value) => {
  const { broker, ch } = await setUpDelayed();
  const got = await collect(ch, 'q');
  await delay(ch, 'a', value);
  expect(await waiting(broker)).toBe(1);
  await broker.clock.advance(HOUR);
  await expect.poll(() => got[0]?.properties.headers['x-delay']).toBe(-HOUR);
});

test.each([undefined, 0, -5, 'soon', '', true, null])('x-delay %j is no delay', async (value) => {
  const { ch } = await setUpDelayed();
  await delay(ch, 'a', value);
  expect(await drain(ch, 'q')).toEqual(['a']);
});

test('a delay may be years long, and one of more than a century is refused', async () => {
  const { broker, ch } = await setUpDelayed();
  const year = 366 * 24 * HOUR;
  const got = await collect(ch, 'q');
  expect(await delay(ch, 'never', 101 * year)).toBe('nack');
  await delay(ch, 'a', 10 * year);
  await broker.clock.advance(10 * year - HOUR);
  expect(await waiting(broker)).toBe(1);
  await broker.clock.advance(HOUR);
  await expect.poll(() => got[0]?.properties.headers['x-delay']).toBe(-10 * year);
});

test('the bindings and the alternate exchange apply when the message is due', async () => {
  const { broker, ch } = await setUpDelayed();
  await ch.deleteExchange('later');
  await declareDelayed(ch, 'later', 'topic', { 'alternate-exchange': 'amq.fanout' });
  await ch.assertQueue('rest');
  await ch.bindQueue('rest', 'amq.fanout', '');
  const returned = [];
  ch.on('return', (message) => returned.push(message));
  await delay(ch, 'a', HOUR, { key: 'a.b', mandatory: true });
  await delay(ch, 'b', HOUR, { key: 'b' });
  await delay(ch, 'copy', HOUR, { key: 'b', BCC: ['a.c'] });
  await bindQueue(ch, 'q', 'a.*');
  const [got, rest] = [await collect(ch, 'q'), await collect(ch, 'rest')];
  await broker.clock.advance(HOUR);
  await expect.poll(() => [texts(got), texts(rest)]).toEqual([['a', 'copy'], ['b']]);
  expect(returned).toEqual([]);
});

test('a message that passes two delayed exchanges waits once', async () => {
  const { broker, ch } = await setUpDelayed();
  await declareDelayed(ch, 'first', 'fanout');
  await ch.bindExchange('later', 'first', 'k');
  const got = await collect(ch, 'q');
  await publish(ch, 'first', 'k', 'a', { headers: { 'x-delay': HOUR } });
  await broker.clock.advance(HOUR);
  await expect.poll(() => texts(got)).toEqual(['a']);
});

test.each([
  [undefined, /must be an existing exchange type/],
  ['x-delayed-message', /can't be used for 'x-delayed-type'/],
  ['nope', /unknown exchange type 'nope'/],
])('x-delayed-type %s is refused', async (type, reason) => {
  const { broker } = await setUpDelayed();
  await expect(declareDelayed(await openChannel(broker), 'x', type)).rejects.toThrow(reason);
});

test('delayed messages are listed in order, and cancelled by id, message id or all', async () => {
  const { broker, ch } = await setUpDelayed();
  const got = await collect(ch, 'q');
  for (const [index, id] of [...'edcba'].entries()) {
    await delay(ch, id, (5 - index) * HOUR, { messageId: id });
  }
  const { rows } = await broker.command('list_delayed_messages', 'later', '--limit', '2');
  expect(rows).toMatchObject([
    { message_id: 'a', routing_key: 'k', bytes: 1 },
    { message_id: 'b' },
  ]);
  const cancel = (...args) => broker.command('cancel_delayed_messages', 'later', ...args);
  await expect(cancel()).rejects.toThrow(/just one of/);
  expect((await cancel(String(rows[0].id))).data).toEqual({ cancelled: 1 });
  expect((await cancel('--message-id', 'c')).data).toEqual({ cancelled: 1 });
  await broker.clock.advance(4 * HOUR);
  await expect.poll(() => texts(got)).toEqual(['b', 'd']);
  expect((await cancel('--all')).data).toEqual({ cancelled: 1 });
  await broker.disable('delayed-message');
  await broker.enable('delayed-message');
  expect(await waiting(broker)).toBe(0);
});

test('a delayed type that ignores the key picks one queue, whatever keys CC adds', async () => {
  const broker = await startBroker();
  await broker.enable('delayed-message');
  await broker.enable('exchange-random');
  const ch = await openChannel(broker);
  await declareDelayed(ch, 'later', 'x-random');
  for (const queue of ['p', 'q']) await bindQueue(ch, queue, '');
  await delay(ch, 'a', HOUR, { CC: Array.from({ length: 40 }, (_, number) => `${number}`) });
  await broker.clock.advance(HOUR);
  expect([...(await drain(ch, 'p')), ...(await drain(ch, 'q'))]).toEqual(['a']);
});
