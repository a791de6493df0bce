import { expect, test, vi } from 'vitest';
import { collect, drain, publish, put, scratchDirectory, texts } from '../../support/broker.js';
import { operate } from '../../support/operations.js';
import { setUp as setUpApi } from '../management/client.js';
import { deaths, declare, declareWithGrave, into, numbers, ready, take } from './queues.js';
import { setUpWatched } from './watched-storage.js';

const payloads = (rows) => rows.map(({ payload }) => payload);

/** Follows a job to its end, as `warrenctl` does. */
async function finish(broker, ...argv) {
  let result = await broker.command(...argv);
  while (result.next) result = await broker.command(...result.next);
  return result;
}

test.for([0, 1e9])(
  'with %i bytes of memory, browsing shows all and changes nothing',
  async (memoryBudget) => {
    const { ch, ctl } = await operate({ plugins: { 'queue-classic': { memoryBudget } } });
    await declare(ch, 'q');
    await put(ch, 'q', numbers(3000));
    ch.nack(await ch.get('q'));
    await expect.poll(() => ready(ch, 'q')).toBe(3000);
    const seen = [];
    for (let page = 0; page < 5; page++) {
      const after = String(seen.at(-1)?.id ?? 0);
      seen.push(...(await ctl('browse_queue', 'q', '--limit', '700', '--after', after)).rows);
    }
    expect(payloads(seen)).toEqual(numbers(3000));
    const messages = await collect(ch, 'q');
    await expect.poll(() => texts(messages)).toEqual(numbers(3000));
    expect(texts(messages.filter(({ fields }) => fields.redelivered))).toEqual(['0']);
  },
);

test('a filter takes the routing key and every header, compared as text', async () => {
  const { ch, ctl } = await operate();
  await declare(ch, 'q');
  await ch.bindQueue('q', 'amq.fanout', '');
  await publish(ch, 'amq.fanout', 'a', 'one', { headers: { n: 7, t: 'x=y' } });
  await publish(ch, 'amq.fanout', 'b', 'two', { headers: { n: '7' } });
  await publish(ch, 'amq.fanout', 'b', 'three');
  const found = async (...flags) => payloads((await ctl('browse_queue', 'q', ...flags)).rows);
  expect(await found('--header', 'n=7')).toEqual(['one', 'two']);
  expect(await found('--header', 't=x=y')).toEqual(['one']);
  expect(await found('--headers', { n: 7, t: 'z' })).toEqual([]);
  expect(await found('--routing-key', 'b', '--header', 'n=7')).toEqual(['two']);
  await expect(found('--header', 'n')).rejects.toThrow('expected NAME=VALUE');
  await expect(found('--limit', 'many')).rejects.toThrow('limit');
});

test('chosen messages are deleted or moved from the middle of a stored backlog, for good', async () => {
  const config = { data: scratchDirectory(), plugins: { 'queue-classic': { memoryBudget: 0 } } };
  const { broker, ch, ctl } = await operate(config);
  await declare(ch, 'q');
  await declare(ch, 'odd');
  const all = numbers(5000);
  await Promise.all(
    all.map((n) => publish(ch, '', 'q', n, { persistent: true, headers: { odd: n % 2 } })),
  );
  const ids = (await ctl('browse_queue', 'q', '--limit', '5000')).rows.map(({ id }) => String(id));
  expect((await ctl('delete_messages', 'q', ids[4000], ids[2])).text).toBe('Deleted 2 messages');
  const moved = await finish(broker, 'move_messages', 'q', 'odd', '--header', 'odd=1');
  expect(moved.text).toBe('Moved 2500 messages');
  await broker.close();

  const again = await operate(config);
  expect((await again.ctl('delete_messages', 'q', ids[0])).text).toBe('Deleted 0 messages');
  const [left, odd] = [await collect(again.ch, 'q'), await collect(again.ch, 'odd')];
  await expect.poll(() => texts(odd)).toEqual(all.filter((n) => n % 2 === 1));
  await expect
    .poll(() => texts(left))
    .toEqual(all.filter((n) => n % 2 === 0 && !['2', '4000'].includes(n)));
});

test('a move says so if its source cannot be read once the copies are made', async () => {
  const config = { data: scratchDirectory(), plugins: { 'storage-log': { segmentSize: 131_072 } } };
  const first = await operate(config);
  await declare(first.ch, 'q');
  await declare(first.ch, 'other');
  await put(first.ch, 'q', numbers(10_000), { persistent: true });
  await first.broker.close();
  // After a start, the middle of the backlog is only in the storage's index.
  const { broker, ch, operations } = await operate(config);
  const [source, other] = ['q', 'other'].map((name) =>
    [...operations.queues.all()].find((queue) => queue.name === name),
  );
  const id = (await source.backend.browse(0, 1)).messages[0].id + 6000;
  const listing = vi.spyOn(source.opened.ledger, 'entriesBetween');
  const enqueue = other.enqueue.bind(other);
  other.enqueue = (...copy) => {
    listing.mockImplementation(() => {
      throw new Error('input/output error');
    });
    enqueue(...copy);
  };
  const { text, failure } = await finish(broker, 'move_messages', 'q', 'other', String(id));
  listing.mockRestore();
  expect([await ready(ch, 'q'), await ready(ch, 'other')]).toEqual([10_000, 1]);
  expect(text).toBe('Moved 0 messages');
  expect(failure.reason).toMatch(/^1 messages had to stay; .*both queues.*input\/output error/);
});

test('an order must say which messages it means, and where they go', async () => {
  const { ch, ctl } = await operate();
  await declare(ch, 'q');
  await put(ch, 'q', 'abc');
  await expect(ctl('delete_messages', 'q')).rejects.toThrow('say which messages');
  await expect(ctl('delete_messages', 'q', '--headers', {})).rejects.toThrow('say which messages');
  await expect(ctl('delete_messages', 'q', '--headers', '')).rejects.toThrow('headers');
  await expect(ctl('move_messages', 'q', 'gone', '--all')).rejects.toThrow("no queue 'gone'");
  await expect(ctl('move_messages', 'q', 'q', '--all')).rejects.toThrow('to itself');
  await ctl('delete_messages', 'q', '--limit', '1');
  expect(await drain(ch, 'q')).toEqual(['b', 'c']);
});

test('what the destination refuses stays in its place', async () => {
  const { ch, ctl } = await operate();
  await declare(ch, 'q');
  await declare(ch, 'small', { 'x-max-length': 2, 'x-overflow': 'reject-publish' });
  await put(ch, 'q', 'abcde');
  await expect(ctl('move_messages', 'q', 'small', '--all')).rejects.toThrow(/3 messages.*limit/);
  expect(await drain(ch, 'small')).toEqual(['a', 'b']);
  expect(await drain(ch, 'q')).toEqual(['c', 'd', 'e']);
});

test.for([
  { 'x-max-length': 3 },
  { 'x-max-length-bytes': 3 },
  { 'x-max-length': 3, 'x-queue-type': 'quorum' },
  { 'x-max-length': 3, 'x-overflow': 'reject-publish-dlx' },
  { 'x-max-length-bytes': 3, 'x-overflow': 'reject-publish' },
])('a move into a queue with %j stops at the limit, and nothing dies', async (limit) => {
  const { ch, ctl } = await operate();
  await declare(ch, 'q');
  await declare(ch, 'dead');
  const deadLetters = { 'x-dead-letter-exchange': '', 'x-dead-letter-routing-key': 'dead' };
  await declare(ch, 'small', { ...limit, ...deadLetters });
  await put(ch, 'small', 'z');
  await put(ch, 'q', 'abcde');
  await expect(ctl('move_messages', 'q', 'small', '--all')).rejects.toThrow(/3 messages.*limit/);
  expect(await drain(ch, 'small')).toEqual(['z', 'a', 'b']);
  expect(await drain(ch, 'q')).toEqual(['c', 'd', 'e']);
  expect(await drain(ch, 'dead')).toEqual([]);
});

test('a replay does not push messages out of the queue that was too short for them', async () => {
  const { ch, ctl } = await operate();
  await declare(ch, 'dead');
  const deadLetters = { 'x-dead-letter-exchange': '', 'x-dead-letter-routing-key': 'dead' };
  await declare(ch, 'small', { 'x-max-length': 2, ...deadLetters });
  await put(ch, 'small', 'abcd');
  await expect.poll(() => ready(ch, 'dead')).toBe(2);
  await ch.get('small', { noAck: true });
  await expect(ctl('replay_messages', 'dead')).rejects.toThrow(/1 messages.*limit/);
  expect(await drain(ch, 'small')).toEqual(['d', 'a']);
  expect(await drain(ch, 'dead')).toEqual(['b']);
});

test('a message that was moved and dies later is a dead letter like any other', async () => {
  const { ch, ctl } = await operate();
  await declare(ch, 'q');
  await declare(ch, 'dead', { 'x-max-length': 1 });
  await declare(ch, 'work', { 'x-dead-letter-exchange': '', 'x-dead-letter-routing-key': 'dead' });
  await put(ch, 'dead', 'z');
  await put(ch, 'q', 'a');
  await ctl('move_messages', 'q', 'work', '--all');
  ch.reject(await ch.get('work'), false);
  const waiting = async () => payloads((await ctl('browse_queue', 'dead')).rows);
  await expect.poll(waiting).toEqual(['a']);
});

test('a message leaves only once its copy is durable, and no consumer gets it meanwhile', async () => {
  const { broker, ch, log } = await setUpWatched();
  await declare(ch, 'q');
  await declare(ch, 'other');
  await put(ch, 'q', 'ab', { persistent: true });
  let synced = () => {};
  log.disk = new Promise((resolve) => {
    synced = resolve;
  });
  const moving = await broker.command('move_messages', 'q', 'other', '--limit', '1');
  expect(moving.banner).toBe('Job 1: examined 0 of 2. Moved 0 messages so far ...');
  const messages = await collect(ch, 'q');
  expect(log.positions.size).toBe(3);
  synced();
  expect((await finish(broker, ...moving.next)).text).toBe('Moved 1 messages');
  await expect.poll(() => texts(messages)).toEqual(['b']);
  expect(await drain(ch, 'other')).toEqual(['a']);
});

test('a replay returns each dead letter to its own queue, with its route and its history', async () => {
  const { ch, ctl } = await operate();
  await declareWithGrave(ch);
  for (const name of ['second', 'gone', 'bystander']) await declare(ch, name, into('grave'));
  for (const name of ['q', 'bystander']) await ch.bindQueue(name, 'amq.direct', 'key');
  await publish(ch, 'amq.direct', 'key', 'one');
  await put(ch, 'second', ['two']);
  await put(ch, 'gone', ['three']);
  for (const name of ['q', 'second', 'gone']) ch.reject(await take(ch, name), false);
  await expect.poll(() => ready(ch, 'grave')).toBe(3);
  await put(ch, 'grave', ['never died']);
  await ch.deleteQueue('gone');
  await expect(ctl('replay_messages', 'grave')).rejects.toThrow(/2 messages.*x-death.*'gone'/);
  const back = await take(ch, 'q');
  expect(back.fields).toMatchObject({ exchange: 'amq.direct', routingKey: 'key' });
  expect(deaths(back)).toEqual([['q', 'rejected', 1]]);
  expect(await drain(ch, 'second')).toEqual(['two']);
  expect(await drain(ch, 'bystander')).toEqual(['one']);
  expect(await drain(ch, 'grave')).toEqual(['three', 'never died']);
});

test('a replay ends even though its messages die again at once', async () => {
  const { broker, ch } = await operate();
  await declareWithGrave(ch, { 'x-message-ttl': 0 });
  await put(ch, 'q', numbers(2500));
  await expect.poll(() => ready(ch, 'grave')).toBe(2500);
  expect((await finish(broker, 'replay_messages', 'grave')).text).toBe('Replayed 2500 messages');
  await expect.poll(() => ready(ch, 'grave')).toBe(2500);
});

test('over HTTP it takes the permissions of reading and of publishing', async () => {
  const { api, ch, addUser } = await setUpApi();
  await declare(ch, 'q');
  await declare(ch, 'other');
  await ch.assertQueue('private', { exclusive: true });
  await put(ch, 'q', 'abc');
  const reader = await addUser('reader', 'management', { configure: '', write: '', read: '^q$' });
  const stranger = await addUser('stranger', 'management', {
    configure: '',
    write: '.*',
    read: '',
  });
  const { messages, next } = await reader.get('queues/v/q/messages?limit=2');
  expect(payloads(messages)).toEqual(['a', 'b']);
  expect(await reader.get(`queues/v/q/messages?after=${next}`)).toMatchObject({
    messages: [{ payload: 'c' }],
    next: null,
  });
  const move = { destination: 'other', ids: [messages[0].id] };
  expect(await stranger.status('GET', 'queues/v/q/messages')).toBe(401);
  expect(await stranger.status('POST', 'queues/v/q/messages/move', move)).toBe(401);
  expect(await reader.status('POST', 'queues/v/q/messages/move', move)).toBe(401);
  expect(await reader.status('POST', 'queues/v/q/messages/replay')).toBe(401);
  expect(await api.status('GET', 'queues/v/private/messages')).toBe(400);
  expect(await api.status('POST', 'queues/v/q/messages/delete', { id: [1], limit: 1 })).toBe(400);
  const job = await api.post('queues/v/q/messages/move', move);
  await expect
    .poll(() => reader.get(`message-jobs/v/${job.id}`))
    .toMatchObject({ state: 'done', removed: 1 });
  expect(await stranger.get('message-jobs/v')).toEqual([]);
  expect(await stranger.status('DELETE', `message-jobs/v/${job.id}`)).toBe(401);
  expect(await drain(ch, 'other')).toEqual(['a']);
});
