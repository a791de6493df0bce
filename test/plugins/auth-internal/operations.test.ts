import { expect, test } from 'vitest';
import { MemoryLog } from '../../../plugins/storage-memory/memory-log.js';
import {
  collect,
  connect,
  failureOf,
  openChannel,
  publish,
  put,
  scratchDirectory,
  startBroker,
  texts,
} from '../../support/broker.js';
import { closing, operate } from '../../support/operations.js';

const ann = { user: 'ann' };

test('a password can be changed, and cleared', async () => {
  const { broker, ctl, addUser } = await operate();
  await addUser('ann');
  await ctl('change_password', 'ann', 'new');
  await expect(connect(broker, ann)).rejects.toThrow('403');
  await connect(broker, { ...ann, password: 'new' });
  await ctl('clear_password', 'ann');
  for (const password of ['new', '']) {
    await expect(ctl('authenticate_user', 'ann', password)).rejects.toMatchObject({ status: 65 });
  }
});

test.each(['sha256', 'sha512', 'md5'])('a user can be given a %s hash', async (algorithm) => {
  const { ctl } = await operate();
  const { text } = await ctl('hash_password', 'secret', '--hashing-algorithm', algorithm);
  await ctl('add_user', 'ann', text, '--pre-hashed-password');
  expect((await ctl('authenticate_user', 'ann', 'secret')).text).toBe('Success');
});

test('adding a user twice keeps the first, and a missing user is not made by accident', async () => {
  const { ctl, table } = await operate();
  await expect(ctl('add_user', 'guest', 'other')).rejects.toMatchObject({ status: 70 });
  await expect(ctl('set_user_tags', 'ann', 'administrator')).rejects.toMatchObject({ status: 67 });
  await expect(ctl('change_password', 'ann', 'new')).rejects.toMatchObject({ status: 67 });
  await ctl('authenticate_user', 'guest', 'guest');
  expect(await table('list_users')).toEqual([['guest', ['administrator']]]);
});

test("deleting a user closes that user's connections alone", async () => {
  const { broker, ctl, table, addUser } = await operate();
  await addUser('ann');
  const closed = closing(await connect(broker, ann));
  await ctl('delete_user', 'ann');
  expect(await closed).toMatch(/320.*user 'ann' is deleted/);
  expect(await table('list_connections', 'user')).toEqual([['guest']]);
});

test('a publisher that loses its permission is refused at the next message', async () => {
  const { broker, ctl, addUser } = await operate();
  await addUser('ann');
  const ch = await openChannel(broker, ann);
  expect(await publish(ch, 'amq.topic', 'a', '')).toBe('ack');
  await ctl('set_permissions', 'ann', '.*', '', '.*');
  ch.publish('amq.topic', 'a', Buffer.alloc(0));
  expect((await failureOf(ch)).code).toBe(403);
});

test('a consumer that may no longer read is cancelled, and the others go on', async () => {
  const { broker, ch, ctl, addUser } = await operate();
  await addUser('ann');
  await ch.assertQueue('public');
  await ch.assertQueue('secret');
  const own = await openChannel(broker, ann);
  const allowed = await collect(own, 'public');
  const forbidden = await collect(own, 'secret');
  await ctl('set_permissions', 'ann', '', '', '^public$');
  await put(ch, 'secret', 'a');
  await put(ch, 'public', 'b');
  await expect.poll(() => texts(allowed)).toEqual(['b']);
  expect(forbidden).toEqual([null]);
  expect(await ch.checkQueue('secret')).toMatchObject({ messageCount: 1, consumerCount: 0 });
});

test('topic permissions apply at once, until they are cleared', async () => {
  const { broker, ctl, table, addUser } = await operate();
  await addUser('ann');
  const ch = await openChannel(broker, ann);
  expect(await publish(ch, 'amq.topic', 'bob.a', '')).toBe('ack');
  await ctl('set_topic_permissions', 'ann', 'amq.topic', '^{username}\\.', '');
  expect(await table('list_topic_permissions')).toEqual([
    ['ann', 'amq.topic', '^{username}\\.', ''],
  ]);
  expect(await publish(ch, 'amq.topic', 'ann.a', '')).toBe('ack');
  ch.publish('amq.topic', 'bob.a', Buffer.alloc(0));
  expect((await failureOf(ch)).code).toBe(403);
  await ctl('clear_topic_permissions', 'ann');
  expect(await publish(await openChannel(broker, ann), 'amq.topic', 'bob.a', '')).toBe('ack');
});

test('a tag that is taken away no longer counts on an open connection', async () => {
  const { broker, ctl, addUser } = await operate();
  await addUser('ann');
  await ctl('set_user_tags', 'ann', 'impersonator');
  const ch = await openChannel(broker, ann);
  expect(await publish(ch, '', 'a', '', { userId: 'bob' })).toBe('ack');
  await ctl('set_user_tags', 'ann');
  ch.publish('', 'a', Buffer.alloc(0), { userId: 'bob' });
  expect((await failureOf(ch)).code).toBe(406);
});

test("a user's connections and channels are limited", async () => {
  const { broker, ctl, addUser } = await operate();
  await addUser('ann');
  await ctl('set_user_limits', 'ann', { 'max-connections': 1, 'max-channels': 1 });
  const connection = await connect(broker, ann);
  await expect(connect(broker, ann)).rejects.toThrow();
  await connection.createChannel();
  await ctl('clear_user_limits', 'ann', 'max-connections');

  const second = await connect(broker, ann);
  const closed = closing(second);
  second.createChannel().catch(() => {});
  expect(await closed).toMatch(/530.*user limit of \(1\)/);
});

test('a bad pattern or a missing vhost changes no permission', async () => {
  const { ctl, table } = await operate();
  await expect(ctl('set_permissions', 'guest', '', '(', '')).rejects.toThrow(/write: /);
  await expect(ctl('set_permissions', '-p', 'none', 'guest', '', '', '')).rejects.toThrow(/'none'/);
  expect(await table('list_user_permissions', 'guest')).toEqual([['/', '.*', '.*', '.*']]);
});

test('users survive a restart, and a deleted guest stays away', async () => {
  const data = scratchDirectory();
  const { broker, ctl, addUser } = await operate({ data });
  await addUser('ann');
  await ctl('delete_user', 'guest');
  await broker.close();
  const restarted = await startBroker({ data });
  await connect(restarted, ann);
  await expect(connect(restarted)).rejects.toThrow('403');
});

test('clearing rights that are not there succeeds, as scripts that run twice expect', async () => {
  const { ctl, table } = await operate();
  for (const command of ['clear_permissions', 'clear_topic_permissions']) {
    await ctl(command, 'nobody');
    await ctl(command, '-p', 'nowhere', 'guest');
  }
  expect(await table('list_user_permissions', 'guest')).toEqual([['/', '.*', '.*', '.*']]);
});

test('a long import that cannot be stored fails, and leaves no rejection unhandled', async () => {
  let full = false;
  const commit = async () => {
    if (full) throw new Error('the disk is full');
  };
  const storage = {
    name: 'storage-full',
    provides: 'storage',
    setup: (ctx) =>
      ctx.storage({
        catalog: { load: async () => [], commit },
        openLog: async () => new MemoryLog(),
        close: async () => {},
      }),
  };
  const { operations } = await operate({ use: [storage] });
  const users = Array.from({ length: 2000 }, (_, n) => ({ name: `u${n}`, password: 'secret' }));
  const apply = await operations.users.prepareImport({ users }, new Set());
  full = true;
  await expect(apply()).rejects.toThrow('the disk is full');
  full = false;
});
