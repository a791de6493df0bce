import { readFileSync } from 'node:fs';
import { expect, test } from 'vitest';
import { openChannel, put, setUp, startBroker } from '../../support/broker.js';

const request = (broker, path, options) =>
  fetch(`http://127.0.0.1:${broker.address('prometheus').port}${path}`, options);

/** Each series, written as in the text, with its value. */
async function scrape(broker, path = '/metrics') {
  const text = await (await request(broker, path)).text();
  const samples = [...text.matchAll(/^([^#\n].*) (\S+)$/gm)];
  const series = Object.fromEntries(samples.map(([, name, value]) => [name, Number(value)]));
  expect(Object.keys(series)).toHaveLength(samples.length);
  return series;
}

async function busyBroker(prometheus = {}) {
  const { broker, ch } = await setUp({ plugins: { prometheus } });
  await ch.assertQueue('a', { maxLength: 2 });
  await ch.assertQueue('b "\\');
  await put(ch, 'a', ['one', 'two', 'six'], { persistent: true });
  await put(ch, 'b "\\', ['four']);
  await ch.get('a');
  await ch.bindQueue('a', 'amq.topic', '#');
  return { broker, ch };
}

test('/metrics sums over the objects', async () => {
  const { broker } = await busyBroker();
  expect(await scrape(broker)).toMatchObject({
    rabbitmq_queues: 2,
    rabbitmq_connections: 1,
    rabbitmq_queue_messages_ready: 2,
    rabbitmq_queue_messages_unacked: 1,
    rabbitmq_queue_messages_unacked_bytes: 3,
    rabbitmq_channel_messages_confirmed_total: 4,
    rabbitmq_global_messages_dead_lettered_maxlen_total: 1,
  });
});

test('the global counters keep what a closed channel and a deleted vhost have counted', async () => {
  const { broker } = await busyBroker();
  await broker.command('add_vhost', 'v');
  await broker.command('set_permissions', '-p', 'v', 'guest', '.*', '.*', '.*');
  await put(await openChannel(broker, { vhost: 'v' }), 'nowhere', 'x');
  await broker.command('delete_vhost', 'v');
  expect(await scrape(broker)).toMatchObject({
    'rabbitmq_global_messages_received_total{protocol="amqp091"}': 5,
    'rabbitmq_global_messages_received_confirm_total{protocol="amqp091"}': 5,
    'rabbitmq_global_messages_unroutable_dropped_total{protocol="amqp091"}': 1,
    rabbitmq_connections_closed_total: 1,
  });
});

test.each([
  ['/metrics/per-object', {}],
  ['/metrics', { perObject: true }],
])('%s with %j labels each object, whatever its name', async (path, options) => {
  const { broker } = await busyBroker(options);
  expect(await scrape(broker, path)).toMatchObject({
    'rabbitmq_queue_messages{vhost="/",queue="a"}': 2,
    'rabbitmq_queue_messages{vhost="/",queue="b \\"\\\\"}': 1,
    'rabbitmq_exchange_messages_published_total{vhost="/",exchange=""}': 4,
  });
});

test('/metrics/detailed has only the groups and vhosts that are asked for', async () => {
  const { broker } = await busyBroker();
  const detailed = async (query) =>
    Object.keys(await scrape(broker, `/metrics/detailed?${query}`)).filter(
      (name) => !name.includes('_info{'),
    );
  expect(await detailed('family=queue_consumer_count&family=vhost_status&vhost=%2F')).toEqual([
    'rabbitmq_detailed_queue_consumers{vhost="/",queue="a"}',
    'rabbitmq_detailed_queue_consumers{vhost="/",queue="b \\"\\\\"}',
    'rabbitmq_cluster_vhost_status{vhost="/"}',
  ]);
  expect(await detailed('family=queue_consumer_count&vhost=other')).toEqual([]);
  expect(await scrape(broker, '/metrics/detailed?family=exchange_bindings')).toMatchObject({
    'rabbitmq_cluster_exchange_bindings{vhost="/",exchange="amq.topic",type="topic"}': 1,
  });
  expect(await detailed('family=unknown')).toEqual([]);
});

test('a held event loop and a wait for the storage are measured', async () => {
  const { broker } = await busyBroker();
  Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 300);
  await expect
    .poll(async () => (await scrape(broker)).warren_event_loop_lag_seconds_sum)
    .toBeGreaterThan(0.15);
  expect((await scrape(broker)).warren_sync_duration_seconds_count).toBeGreaterThan(0);
});

test('the manual names every metric, and each is declared once', async () => {
  const { broker } = await busyBroker();
  const manual = readFileSync(new URL('../../../docs/metrics.md', import.meta.url), 'utf8');
  const text = await (await request(broker, '/metrics/per-object')).text();
  const names = [...text.matchAll(/^# TYPE (?:rabbitmq_)?(\w+)/gm)].map(([, name]) => name);
  expect(new Set(names).size).toBe(names.length);
  expect(names.filter((name) => !manual.includes(`\`${name}\``))).toEqual([]);
});

test('other paths and methods are refused', async () => {
  const { broker } = await busyBroker();
  expect((await request(broker, '/constructor')).status).toBe(404);
  expect((await request(broker, '/metrics', { method: 'POST' })).status).toBe(405);
});

test('disabling the plugin leaves nothing behind', async () => {
  const broker = await startBroker();
  const before = broker.footprint();
  await broker.enable('prometheus');
  await scrape(broker);
  await broker.disable('prometheus');
  expect(broker.footprint()).toEqual(before);
});
