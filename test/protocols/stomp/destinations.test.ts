import { expect, test } from 'vitest';
import { drain, openChannel, publish } from '../../support/broker.js';
import { bodies, connectStomp, setUpStomp } from '../../support/stomp.js';

/** A set-up that also lists the queues of the default vhost. */
async function setUpListing(plugins) {
  const all = await setUpStomp({ plugins });
  return { ...all, queues: () => [...all.ctx.vhosts.get('/').queues.values()] };
}

test('/queue declares a durable queue with the arguments among its headers', async () => {
  const { client, ch } = await setUpStomp();
  await client.send('/queue/a%2Fb', '123', { 'x-max-length': 2, persistent: false });
  await ch.assertQueue('a/b', { durable: true, maxLength: 2 });
  expect(await drain(ch, 'a/b')).toEqual(['2', '3']);
});

test('/queue takes the arguments of retries and of order by key', async () => {
  const { client, ch } = await setUpStomp();
  const args = { 'x-group-header': 'key', 'x-retry-delay': 50, 'x-retry-multiplier': 1.5 };
  await ch.assertQueue('q', { arguments: args });
  await client.send('/queue/q', '12', { ...args, key: 'a' });
  expect(await ch.get('q')).toBeTruthy();
  expect(await ch.get('q')).toBe(false);
});

test('/queue declares its queue again once that has been deleted', async () => {
  const { client, ch } = await setUpStomp();
  await client.subscribe('/queue/q');
  await ch.deleteQueue('q');
  const { headers } = await client.next('ERROR');
  expect(headers).toMatchObject({ message: 'Server cancelled subscription', subscription: 's' });
  await client.send('/queue/q', 'x');
  expect(await drain(ch, 'q')).toEqual(['x']);
});

test('/amq/queue takes a queue as it is, and declares none', async () => {
  const { client, ch } = await setUpStomp();
  await ch.assertQueue('q', { durable: false, maxLength: 9 });
  await client.subscribe('/amq/queue/q');
  await client.send('/amq/queue/q', 'x');
  expect((await client.next('MESSAGE')).headers.destination).toBe('/queue/q');
  const error = await client.ask('SUBSCRIBE', { id: 2, destination: '/amq/queue/none' });
  expect(error.body).toBe("NOT_FOUND - no queue 'none' in vhost '/'");
});

test.each([
  ['/topic/eu.*', 'amq.topic', 'eu.é', '/topic/eu.%C3%A9'],
  ['/exchange/amq.direct/a%2Fb', 'amq.direct', 'a/b', '/exchange/amq.direct/a%2Fb'],
  ['/exchange/amq.fanout', 'amq.fanout', '', '/exchange/amq.fanout'],
])('%s binds a queue that goes with its subscription', async (to, exchange, key, shown) => {
  const { client, ch, queues } = await setUpListing();
  await client.subscribe(to);
  await publish(ch, exchange, key, 'x');
  expect((await client.next('MESSAGE')).headers.destination).toBe(shown);
  await client.request('UNSUBSCRIBE', { id: 's' });
  await expect.poll(queues).toEqual([]);
});

test('a subscription that fails leaves no queue behind', async () => {
  const { client, queues } = await setUpListing({ stomp: { exchange: 'missing' } });
  const error = await client.ask('SUBSCRIBE', { id: 1, destination: '/topic/a' });
  expect(error.headers.message).toBe('not_found');
  expect(queues()).toEqual([]);
});

test("a durable subscription collects, under RabbitMQ's name, until it is ended", async () => {
  const { broker, client, queues } = await setUpListing();
  const durable = { id: 'myid', durable: true, 'auto-delete': false };
  await client.subscribe('/topic/spx.a', durable);
  await client.request('DISCONNECT');
  expect(queues().map(({ name }) => name)).toEqual(['stomp-subscription-n_uAFsN3gA3VlVwZXX5KeA']);
  await publish(await openChannel(broker), 'amq.topic', 'spx.a', 'while away');
  const again = await connectStomp(broker);
  await again.subscribe('/topic/spx.a', durable);
  expect(bodies(await again.messages(1))).toEqual(['while away']);
  await again.request('UNSUBSCRIBE', durable);
  expect(queues()).toEqual([]);
});

test('each connection has its own /temp-queue of a name', async () => {
  const { broker, client: server } = await setUpStomp();
  await server.subscribe('/queue/calls');
  for (const body of ['one', 'two']) {
    const caller = await connectStomp(broker);
    await caller.send('/queue/calls', [body], { 'reply-to': '/temp-queue/answers' });
    await server.send((await server.next('MESSAGE')).headers['reply-to'], [body]);
    const answer = { body, headers: { subscription: '/temp-queue/answers' } };
    expect(await caller.next('MESSAGE')).toMatchObject(answer);
  }
});

test('a subscription with no id goes by its destination', async () => {
  const { broker, ch } = await setUpStomp();
  const client = await connectStomp(broker, { 'accept-version': '1.0' });
  await client.request('SUBSCRIBE', { destination: ' /queue/q' });
  await client.request('UNSUBSCRIBE', { destination: '/queue/q' });
  expect((await ch.checkQueue('q')).consumerCount).toBe(0);
});
