import { expect, test } from 'vitest';
import {
  collect,
  openChannel,
  publish,
  put,
  scratchDirectory,
  setUp,
  texts,
} from '../../support/broker.js';

const traced = { plugins: { tracing: { vhosts: ['/'] } } };
const keysOf = (messages) => messages.map(({ fields }) => fields.routingKey);

async function listen(ch, args?) {
  await ch.assertQueue('q');
  await ch.assertQueue('trace', { arguments: args });
  await ch.bindQueue('trace', 'amq.rabbitmq.trace', '#');
}

test("the firehose has RabbitMQ's keys and headers", async () => {
  const { ch } = await setUp(traced);
  await listen(ch);
  const copies = await collect(ch, 'trace');
  await publish(ch, '', 'q', 'a', { contentType: 't', persistent: true, CC: ['x'], BCC: ['y'] });
  await publish(ch, 'amq.direct', 'nowhere', 'b');
  ch.nack(await ch.get('q'));
  await ch.get('q');
  await expect
    .poll(() => keysOf(copies))
    .toEqual(['publish.', 'publish.amq.direct', 'deliver.q', 'deliver.q']);
  expect(texts(copies)).toEqual(['a', 'b', 'a', 'a']);

  const common = {
    exchange_name: '',
    routing_keys: ['q', 'x', 'y'],
    properties: { content_type: 't', delivery_mode: 2, headers: { CC: ['x'] } },
    node: expect.any(String),
    vhost: '/',
    connection: expect.stringContaining(' -> '),
    channel: 1,
    user: 'guest',
  };
  const headers = copies.map(({ properties }) => properties.headers);
  expect(headers[0]).toEqual({ ...common, routed_queues: ['q'] });
  expect(headers[1].routed_queues).toEqual([]);
  expect(headers[2]).toEqual({ ...common, redelivered: 0 });
  expect(headers[3].redelivered).toBe(1);
});

test('copies are not traced, even once they are dead-lettered', async () => {
  const { ch } = await setUp(traced);
  await listen(ch, { 'x-message-ttl': 0, 'x-dead-letter-exchange': 'amq.fanout' });
  await ch.assertQueue('dead');
  await ch.bindQueue('dead', 'amq.fanout', '');
  const copies = await collect(ch, 'dead');
  for (const [index, body] of ['a', 'b', 'c'].entries()) {
    await put(ch, 'q', body);
    await expect.poll(() => copies.length).toBeGreaterThan(index);
  }
  expect(keysOf(copies)).toEqual(['publish.', 'publish.', 'publish.']);
});

test('a channel that consumes both a queue and its trace gets its tags in order', async () => {
  const { ch } = await setUp(traced);
  await listen(ch);
  const tags = [];
  for (const queue of ['trace', 'q']) {
    await ch.consume(queue, ({ fields }) => tags.push(fields.deliveryTag));
  }
  await put(ch, 'q', 'ab');
  await expect.poll(() => tags).toEqual([1, 2, 3, 4, 5, 6]);
});

test('the message path is tapped only while a vhost is traced', async () => {
  const { broker, ch } = await setUp({ plugins: { tracing: {} } });
  const idle = broker.footprint();
  await listen(ch);
  const copies = await collect(ch, 'trace');
  for (const [body, command] of ['off', 'on', 'off', 'on'].entries()) {
    await broker.command(`trace_${command}`);
    expect(broker.footprint().hooks > idle.hooks).toBe(command === 'on');
    await put(ch, 'q', [String(body)]);
  }
  await expect.poll(() => texts(copies)).toEqual(['1', '3']);
  await expect(broker.command('trace_on', '-p', 'none')).rejects.toThrow(/none not found/);
});

test('the switch belongs to one vhost, lasts across a restart, and goes with it', async () => {
  const config = { plugins: { tracing: {} }, data: scratchDirectory() };
  const first = await setUp(config);
  const idle = first.broker.footprint();
  await first.broker.command('add_vhost', 'other');
  await first.broker.command('trace_on', '-p', 'other');
  await first.broker.close();

  const { broker } = await setUp(config);
  expect(broker.footprint().hooks).toBeGreaterThan(idle.hooks);
  await put(await openChannel(broker), 'q', 'a');
  expect((await broker.command('list_trace_events')).rows).toEqual([]);
  await broker.command('delete_vhost', 'other');
  await broker.command('add_vhost', 'other');
  expect(broker.footprint().hooks).toBe(idle.hooks);
});
