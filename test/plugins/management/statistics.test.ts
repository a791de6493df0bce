import { expect, test } from 'vitest';
import { collect, drain, publish, put } from '../../support/broker.js';
import { stepWallClock } from '../../support/wall-clock.js';
import { basic, message, setUp } from './client.js';

test('each thing that happens to a message is counted once, and totals outlast the channel', async () => {
  const { api, ch } = await setUp();
  await ch.assertQueue('q');
  await put(ch, 'q', 'abc');
  await publish(ch, '', 'nowhere', '');
  await publish(ch, '', 'nowhere', '', { mandatory: true });
  ch.nack(await ch.get('q'));
  ch.ack(await ch.get('q'));
  await drain(ch, 'q');
  await collect(ch, 'q');
  await put(ch, 'q', 'd');

  const delivering = {
    get: 2,
    get_no_ack: 2,
    get_empty: 1,
    deliver_no_ack: 1,
    deliver_get: 5,
    redeliver: 1,
    ack: 1,
  };
  const all = { ...delivering, publish: 6, confirm: 6, drop_unroutable: 1, return_unroutable: 1 };
  const stats = async (path) => [await api.get(path)].flat()[0].message_stats;
  await expect.poll(() => stats('queues/v/q')).toMatchObject({ ...delivering, publish: 4 });
  expect(await stats('exchanges/v/amq.default')).toMatchObject({ publish_in: 6, publish_out: 4 });
  expect(await stats('channels')).toMatchObject(all);
  expect((await api.get('connections'))[0].recv_oct).toBeGreaterThan(100);
  await ch.close();
  expect(await stats('vhosts/v')).toMatchObject(all);
  expect(await stats('overview')).toMatchObject(all);
});

test('a rate follows the recent traffic, and falls to 0 after it', async () => {
  const { broker, api, ch } = await setUp({ samples: { interval: 1000, objects: 5000 } });
  const rate = async () => (await api.get('queues/v/q')).message_stats.publish_details.rate;
  await ch.assertQueue('q');
  await put(ch, 'q', 'x'.repeat(2000));
  await broker.clock.advance(1_000_000);
  expect(await rate()).toBeCloseTo(2, 0);
  await broker.clock.advance(1_000_000);
  expect(await rate()).toBe(0);
});

test('samples come latest first, and no further back than they are kept', async () => {
  const { broker, api, ch } = await setUp({ samples: { interval: 100, objects: 200 } });
  await ch.assertQueue('q');
  const samples = (details) => details.samples.map(({ sample }) => sample);
  const query = '?lengths_age=1e9&lengths_incr=0.001';
  const totals = async () =>
    samples((await api.get(`overview${query}`)).queue_totals.messages_details);
  for (let depth = 1; depth <= 4; depth++) {
    await put(ch, 'q', 'x');
    await broker.clock.advance(100_000);
    await expect.poll(async () => (await totals())[0]).toBe(depth);
  }
  expect(await totals()).toEqual([4, 3, 2, 1, 0]);
  expect(samples((await api.get(`queues/v/q${query}`)).messages_details)).toEqual([4, 3, 2]);
});

test('an alarm fails the health check, and a publish that gives up waiting leaves nothing open', async () => {
  let clear = () => {};
  const alarming = {
    name: 'alarming',
    setup(ctx) {
      clear = ctx.alarm('low on memory');
    },
  };
  const { broker, api } = await setUp({}, { use: [alarming] });
  expect(await api.status('GET', 'health/checks/alarms')).toBe(503);
  expect(await api.get('nodes')).toMatchObject([{ mem_alarm: true, disk_free_alarm: false }]);

  const impatience = new AbortController();
  fetch(`http://127.0.0.1:${broker.address('http').port}/api/exchanges/v/amq.direct/publish`, {
    method: 'POST',
    headers: { authorization: basic('guest') },
    body: JSON.stringify(message('k', '')),
    signal: impatience.signal,
  }).catch(() => {});
  await expect.poll(() => api.get('connections')).toHaveLength(2);
  impatience.abort();
  await expect.poll(() => api.get('connections')).toHaveLength(1);
  clear();
  expect(await api.status('GET', 'health/checks/alarms')).toBe(200);
});

test('the checks of listeners know ports and protocols', async () => {
  const { broker, api } = await setUp();
  const check = (path) => api.status('GET', `health/checks/${path}`);
  expect(await check(`port-listener/${broker.address('amqp').port}`)).toBe(200);
  expect(await check('port-listener/1')).toBe(503);
  expect(await check('protocol-listener/AMQP091,http')).toBe(200);
  expect(await check('protocol-listener/amqp,mqtt')).toBe(503);
});

test.each([3_600_000, -3_600_000])(
  'when the time is set by %d ms, rates hold and charts move with it',
  async (step) => {
    const { broker, api, ch } = await setUp({ samples: { interval: 1000, objects: 5000 } });
    await ch.assertQueue('q');
    await put(ch, 'q', 'x'.repeat(2000));
    stepWallClock(step);
    await broker.clock.advance(1_000_000);
    const { message_stats } = await api.get('queues/v/q?msg_rates_age=5000&msg_rates_incr=1000');
    const { rate, samples } = message_stats.publish_details;
    expect(rate).toBeCloseTo(2, 0);
    expect(Math.abs(samples[0].timestamp - broker.clock.now())).toBeLessThan(60_000);
  },
);
