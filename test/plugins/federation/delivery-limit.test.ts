// An upstream quorum queue drops a message that returns too often, so a link must not cause that.
import { expect, test } from 'vitest';
import { BrokerError } from 'warrenmq';
import { collect, publish, put, texts } from '../../support/broker.js';
import { numbers, startSite } from './rig.js';

const QUORUM = { arguments: { 'x-queue-type': 'quorum' } };
const LINK_QUEUE = 'federation: x -> b';

const deliveriesIn = async (site, queue) =>
  (await site.ctl('browse_queue', queue)).rows.map(({ deliveries }) => deliveries);

const kinds = {
  async exchange(a, b) {
    await b.federate('^x$', a, { 'queue-type': 'quorum' });
    await b.reaches('running');
    for (const body of numbers(3)) await publish(a.ch, 'x', 'key', body);
    return LINK_QUEUE;
  },
  async queue(a, b) {
    await a.ch.assertQueue('up', QUORUM);
    await put(a.ch, 'up', numbers(3));
    await b.federate('^q$', a, { queue: 'up' });
    return 'up';
  },
};

test.each(Object.keys(kinds))(
  'the link of a refusing %s stays away from its upstream',
  async (kind) => {
    const [a, b] = [await startSite('a', { plugins: {} }), await startSite('b')];
    await b.listen();
    let refusing = true;
    let attempts = 0;
    const queue = [...b.operations.queues.all()].find(({ name }) => name === 'q');
    const enqueue = queue.enqueue.bind(queue);
    queue.enqueue = (message, receipt) => {
      if (message.header('x-delivery-count')) attempts++;
      if (refusing) receipt.refuse(new BrokerError('queue-full', 'it is full'));
      else enqueue(message, receipt);
    };
    const received = await collect(b.ch, 'q');
    const upstream = await kinds[kind](a, b);
    const held = async () =>
      (await a.table('list_queues', 'name', 'messages_unacknowledged')).find(
        ([name]) => name === upstream,
      )[1];
    await expect.poll(held).toBe(3);
    await a.ctl('close_all_connections', 'a test');
    await expect.poll(() => attempts).toBeGreaterThan(0);
    await a.ctl('close_all_connections', 'a test');
    await expect.poll(b.status).toMatchObject([{ error: expect.stringMatching(/once/) }]);
    // Many times the link's reconnect delay, and past its regular check of the upstream.
    await b.broker.clock.advance(31_000);
    await expect.poll(() => deliveriesIn(a, upstream)).toEqual([2, 2, 2]);
    expect(await b.status()).toMatchObject([{ error: expect.stringMatching(/once/) }]);
    refusing = false;
    await expect.poll(() => texts(received)).toEqual(['0', ...numbers(3)]);
    await b.reaches('running');
  },
);

test('a link that cannot make its bindings takes no message', async () => {
  const [a, b] = [await startSite('a', { plugins: {} }), await startSite('b')];
  await a.addUser('link');
  await a.ctl('set_permissions', 'link', '.*', '.*', '^federation');
  await a.ch.assertQueue(LINK_QUEUE, {
    arguments: { ...QUORUM.arguments, 'x-internal-purpose': 'federation' },
  });
  await put(a.ch, LINK_QUEUE, numbers(3));
  await b.ch.assertQueue('q', { arguments: { 'x-max-length': 0, 'x-overflow': 'reject-publish' } });
  await b.ch.bindQueue('q', 'x', '#');
  const uri = `amqp://link:link@${new URL(a.broker.url).host}`;
  await b.federate('^x$', a, { uri, 'queue-type': 'quorum' });
  await b.reaches('error');
  await expect.poll(() => deliveriesIn(a, LINK_QUEUE)).toEqual([0, 0, 0]);
});
