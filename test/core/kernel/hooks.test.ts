import { expect, test } from 'vitest';
import {
  collect,
  connect,
  drain,
  failureOf,
  publish,
  put,
  setUp,
  startBroker,
} from '../../support/broker.js';

const listening = (listeners, name = 'listener') => ({
  name,
  setup(ctx) {
    for (const [hook, listener] of Object.entries(listeners)) ctx.on(hook, listener);
  },
});

async function withQueue(...use) {
  const { broker, ch } = await setUp({ use });
  await ch.assertQueue('q');
  return { broker, ch };
}

test("the hooks tell a message's life in order", async () => {
  const events = [];
  const note = (text) => void events.push(text);
  const { ch } = await withQueue(
    listening({
      connect: ({ user }) => note(`connect ${user.name}`),
      topology: ({ action, kind, subject }) =>
        kind === 'queue' && note(`${action} ${subject.name}`),
      publish: ({ body }) => note(`publish ${body}`),
      routed: (_, { queues }) => note(`routed ${queues.map(({ name }) => name)}`),
      deliver: ({ tag }) => note(`deliver ${tag}`),
      settle: (_, outcome) => note(`settle ${outcome}`),
      deadLetter: (_, reason) => note(`died ${reason}`),
      disconnect: () => note('disconnect'),
    }),
  );
  await put(ch, 'q', ['hello']);
  const messages = await collect(ch, 'q', {});
  await expect.poll(() => messages).toHaveLength(1);
  ch.reject(messages[0], false);
  await ch.deleteQueue('q');
  ch.connection.stream.destroy(new Error('gone'));
  await expect
    .poll(() => events)
    .toEqual([
      'connect guest',
      'created q',
      'publish hello',
      'routed q',
      'deliver 1',
      'settle reject',
      'died rejected',
      'deleted q',
      'disconnect',
    ]);
});

test('each publish hook gets what the one before has returned', async () => {
  const adding = (text) =>
    listening({ publish: (message) => message.with({ body: `${message.body}${text}` }) }, text);
  const { ch } = await withQueue(adding('b'), listening({ publish() {} }), adding('c'));
  await put(ch, 'q', ['a']);
  expect(await drain(ch, 'q')).toEqual(['abc']);
});

test.each([
  ['throws', () => JSON.parse('{')],
  ['is async', async () => {}],
  ['returns no message', () => true],
])('a publish hook that %s refuses the message', async (_, hook) => {
  const { ch } = await withQueue(listening({ publish: hook }));
  expect(await publish(ch, '', 'q', 'x')).toBe('nack');
  expect(await drain(ch, 'q')).toEqual([]);
});

test('without confirms, a refusal closes the channel with the code that it has', async () => {
  const refuse = () => {
    throw Object.assign(new Error('not today'), { code: 'access-refused' });
  };
  const broker = await startBroker({ use: [listening({ publish: refuse })] });
  const ch = await (await connect(broker)).createChannel();
  ch.sendToQueue('q', Buffer.from('x'));
  expect(await failureOf(ch)).toMatchObject({
    code: 403,
    message: expect.stringContaining('not today'),
  });
});

test('a connect hook that rejects turns the client away', async () => {
  const refuse = () => Promise.reject(new Error('closed for the night'));
  const broker = await startBroker({ use: [listening({ connect: refuse })] });
  await expect(connect(broker)).rejects.toThrow();
  expect(broker.footprint().connections).toBe(0);
});

test("an observer's error harms neither the message nor the next observer", async () => {
  let seen = 0;
  const { ch } = await withQueue(
    listening({ routed: () => JSON.parse('{'), deliver: async () => JSON.parse('{') }, 'bad'),
    listening({ routed: () => seen++, deliver: () => seen++ }),
  );
  expect(await put(ch, 'q', ['x'])).toEqual(['ack']);
  expect([await drain(ch, 'q'), seen]).toEqual([['x'], 2]);
});

test('a listener can remove itself while it runs', async () => {
  let calls = 0;
  function setup(ctx) {
    const stop = ctx.on('routed', () => {
      calls++;
      stop();
    });
  }
  const { ch } = await withQueue({ name: 'once', setup });
  await put(ch, 'q', ['a', 'b']);
  expect(calls).toBe(1);
});
