import { describe, expect, test } from 'vitest';
import { lasting, logIn, subscriber } from '../protocols/mqtt/client.js';
import { startProcess } from '../support/process.js';

const plugins = { mqtt: {} };

async function crash(broker) {
  await broker.stop('SIGKILL');
  return startProcess({ plugins, data: broker.data });
}

/** MQTT promises no order between topics. */
async function twoByTopic(client) {
  const messages = [await client.receive(), await client.receive()];
  return messages.sort((a, b) => a.topic.localeCompare(b.topic));
}

describe('kill -9 keeps', () => {
  test('a session with its options, a shared subscription, and the retained messages', async () => {
    const first = await startProcess({ plugins });
    const client = await subscriber(first, 'own/+', { id: 7, rap: true }, lasting('c'));
    await client.subscribe('$share/g/jobs');
    await client.subscribe('dropped');
    await client.unsubscribe('dropped');
    await subscriber(first, '#', {}, { clientId: 'passing' });
    const publisher = await logIn(first);
    const properties = { userProperties: { a: 'b' }, messageExpiryInterval: 600 };
    await publisher.publish('own/a.b', 'unacknowledged', { retain: true, properties });
    await client.take('publish');
    for (const text of ['old', 'new']) await publisher.publish('kept', text, { retain: true });
    for (const text of ['old', '']) await publisher.publish('cleared', text, { retain: true });

    const second = await crash(first);
    const later = await logIn(second);
    for (const topic of ['dropped', 'jobs']) await later.publish(topic, topic);
    const resumed = await logIn(second, lasting('c'));
    expect(resumed.connack.sessionPresent).toBe(true);
    expect(await twoByTopic(resumed)).toMatchObject([
      { text: 'jobs' },
      { topic: 'own/a.b', retain: true, dup: true, properties: { subscriptionIdentifier: 7 } },
    ]);
    expect(await resumed.leftOver()).toEqual([]);

    const watcher = await subscriber(second, '#', {}, { clientId: 'passing', clean: false });
    expect(watcher.connack.sessionPresent).toBe(false);
    expect(await twoByTopic(watcher)).toMatchObject([
      { text: 'new', retain: true },
      { text: 'unacknowledged', retain: true, properties: { userProperties: { a: 'b' } } },
    ]);
    expect(await watcher.leftOver()).toEqual([]);
  });

  test('the packet ids of QoS 1 messages, though they are alike', async () => {
    let broker = await startProcess({ plugins });
    const reader = await subscriber(broker, 't', {}, lasting('reader'));
    const writer = await logIn(broker);
    for (const text of 'xxxxaxbx') await writer.publish('t', text);
    const sent = (await reader.leftOver()).splice(0);
    for (const index of [3, 1, 0]) {
      reader.send({ cmd: 'puback', messageId: sent.splice(index, 1)[0].messageId });
    }
    // Its confirm covers all that was written before.
    await reader.publish('kept', 'x', { retain: true });

    for (let round = 0; round < 2; round++) {
      broker = await crash(broker);
      const resumed = await logIn(broker, lasting('reader'));
      for (const { messageId, payload } of sent) {
        expect(await resumed.take('publish')).toMatchObject({ messageId, payload, dup: true });
      }
    }
  });

  test('a will that waits, and the expiry of a session', async () => {
    const first = await startProcess({ plugins });
    const will = { topic: 'gone', payload: 'will', qos: 1, properties: { willDelayInterval: 60 } };
    const watcher = await subscriber(first, 'gone', {}, lasting('watcher'));
    await watcher.disconnect();
    await (await logIn(first, { ...lasting('c', { sessionExpiryInterval: 2 }), will })).drop();
    // Its confirm covers all that was written before.
    await (await logIn(first)).publish('kept', 'x', { retain: true });

    const second = await crash(first);
    expect(await (await logIn(second, lasting('watcher'))).texts(1)).toEqual(['will']);
    expect((await logIn(second, lasting('c'))).connack.sessionPresent).toBe(false);
  });

  test('each QoS 2 exchange at the step that it had reached', async () => {
    const first = await startProcess({ plugins });
    const reader = await subscriber(first, 't', { qos: 2 }, lasting('reader'));
    const writer = await logIn(first, lasting('writer'));
    await writer.publish('t', 'released', { qos: 2, messageId: 1 });
    const messageId = writer.post('t', 'sent', { qos: 2, messageId: 2 });
    await writer.take('pubrec');
    const [released, sent] = [await reader.take('publish'), await reader.take('publish')];
    reader.send({ cmd: 'pubrec', messageId: released.messageId });
    await reader.take('pubrel');

    const second = await crash(first);
    const writerAgain = await logIn(second, lasting('writer'));
    await writerAgain.publish('t', 'sent', { qos: 2, messageId, dup: true });
    await writerAgain.publish('t', 'under a used id', { qos: 2, messageId: 1 });
    const readerAgain = await logIn(second, lasting('reader'));
    expect((await readerAgain.take('pubrel')).messageId).toBe(released.messageId);
    const repeated = { text: 'sent', dup: true, messageId: sent.messageId };
    expect(await readerAgain.receive()).toMatchObject(repeated);
    expect(await readerAgain.texts(1)).toEqual(['under a used id']);
    expect(await readerAgain.leftOver()).toEqual([]);
  });
});

/** Hands each packet of a client to `handle`, as it comes. */
function react(client, handle) {
  const work = () => client.packets.splice(0).forEach(handle);
  client.socket.on('data', work);
  work();
}

test.each([1, 2])('at QoS %i, a stream loses nothing to repeated kills', async (qos) => {
  const total = 3000;
  // What the two clients keep of their sessions.
  const unfinished = new Map();
  const held = new Set();
  const arrived = [];
  const firstIds = new Map();
  const repeated = new Set();
  const renumbered = [];
  let sent = 0;

  async function connectBoth(broker, killAt) {
    const reader = await logIn(broker, lasting('reader'));
    if (!reader.connack.sessionPresent) await reader.subscribe('t', { qos });
    const writer = await logIn(broker, lasting('writer'));
    const step = (packet) => {
      unfinished.set(packet.messageId, packet);
      writer.send(packet);
    };
    // Ids are used again at once, so one that the broker wrongly remembers loses a message.
    const publish = (messageId) =>
      sent < total && step({ cmd: 'publish', topic: 't', qos, messageId, payload: `${sent++}` });
    for (const packet of unfinished.values()) {
      repeated.add(packet.payload);
      writer.send(packet.cmd === 'publish' ? { ...packet, dup: true } : packet);
    }
    if (sent === 0) for (let messageId = 1; messageId <= 100; messageId++) publish(messageId);
    react(writer, ({ cmd, messageId }) => {
      if (cmd === 'pubrec') return step({ cmd: 'pubrel', messageId });
      unfinished.delete(messageId);
      publish(messageId);
    });
    react(reader, ({ cmd, messageId, payload }) => {
      if (cmd === 'pubrel') {
        held.delete(messageId);
        return reader.send({ cmd: 'pubcomp', messageId });
      }
      if (!held.has(messageId)) arrived.push(Number(payload));
      // A copy that the writer has sent again is a new message to the broker.
      if (!firstIds.has(`${payload}`)) firstIds.set(`${payload}`, messageId);
      else if (firstIds.get(`${payload}`) !== messageId && !repeated.has(`${payload}`)) {
        renumbered.push(`${payload}`);
      }
      if (qos === 2) held.add(messageId);
      reader.send({ cmd: qos === 2 ? 'pubrec' : 'puback', messageId });
      if (arrived.length >= killAt) broker.child.kill('SIGKILL');
    });
    return [reader.closed, writer.closed];
  }

  let broker = await startProcess({ plugins });
  for (const killAt of [450, 1150, 2050]) {
    await Promise.all(await connectBoth(broker, killAt));
    broker = await crash(broker);
  }
  await connectBoth(broker, Infinity);
  await expect.poll(() => [new Set(arrived).size, unfinished.size]).toEqual([total, 0]);
  expect(renumbered).toEqual([]);
  const firstCopies = qos === 2 ? arrived : [...new Set(arrived)];
  expect(firstCopies).toEqual(Array.from({ length: total }, (_, index) => index));
});

test('a backlog keeps its packet ids, though the kill comes while it flows', async () => {
  const total = 1000;
  let broker = await startProcess({ plugins });
  await (await subscriber(broker, 't', {}, lasting('reader'))).disconnect();
  const writer = await logIn(broker);
  for (let index = 0; index < total; index++) writer.post('t', `${index}`);
  await expect.poll(() => writer.packets.length).toBe(total);

  const ids = new Map();
  for (const killAt of [1, 400, Infinity]) {
    const reader = await logIn(broker, lasting('reader'));
    react(reader, ({ messageId, payload }) => {
      ids.set(`${payload}`, (ids.get(`${payload}`) ?? new Set()).add(messageId));
      if (ids.size >= killAt) broker.child.kill('SIGKILL');
      reader.send({ cmd: 'puback', messageId });
    });
    if (killAt === Infinity) break;
    await reader.closed;
    broker = await crash(broker);
  }
  await expect.poll(() => ids.size).toBe(total);
  expect([...ids].filter(([, used]) => used.size > 1)).toEqual([]);
});
