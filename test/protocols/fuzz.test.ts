// Valid frames in any order, from several clients at once.

import fc from 'fast-check';
import { expect, test } from 'vitest';
import { fuzzing, play, scripts, watchedBroker } from '../support/fuzz.js';
import { connectStomp, dialStomp } from '../support/stomp.js';
import { dial, logIn } from './mqtt/client.js';

const one = fc.constantFrom;
const some = (model) => fc.record(model, { requiredKeys: [] });
const DAY = 86_400_000;

const messageId = one(1, 2, 3);
const qos = one(0, 1, 2);
const topic = one('a', 'a/b', 'a.b/c', '$s');
const filter = one('#', 'a', 'a/+', 'a.b/+', '$share/g/#', '$share/g/a');
const interval = one(0, 2, 600);
const mqttLogin = fc.record({
  cmd: one('connect'),
  clientId: one('x', 'y'),
  clean: one(false, false, true),
  keepalive: one(0, 3),
  properties: some({ sessionExpiryInterval: interval, receiveMaximum: one(1, 2, 100) }),
  will: fc.option(
    fc.record({
      topic,
      qos,
      payload: one('will'),
      retain: fc.boolean(),
      properties: some({ willDelayInterval: interval }),
    }),
    { nil: undefined, freq: 2 },
  ),
});
const publish = fc.record({
  cmd: one('publish'),
  topic,
  qos,
  messageId,
  retain: fc.boolean(),
  payload: one('', 'm', 'm'.repeat(20_000)),
  properties: some({ messageExpiryInterval: interval, topicAlias: one(1, 2) }),
});
const subscribe = fc.record({
  cmd: one('subscribe'),
  messageId,
  subscriptions: fc.array(fc.record({ topic: filter, qos, nl: one(false, false, false, true) }), {
    minLength: 1,
    maxLength: 3,
  }),
});
const mqttPackets = fc.oneof(
  { arbitrary: publish, weight: 8 },
  { arbitrary: subscribe, weight: 5 },
  {
    arbitrary: fc.record({ cmd: one('puback', 'pubrec', 'pubrel', 'pubcomp'), messageId }),
    weight: 8,
  },
  fc.record({ cmd: one('unsubscribe'), messageId, unsubscriptions: fc.tuple(filter) }),
  fc.record({ cmd: one('pingreq', 'pingresp', 'disconnect') }),
  mqttLogin,
);

test('MQTT packets in any order leave nothing behind', async () => {
  const { broker, vhost, errors } = await watchedBroker({ mqtt: {} });
  const logins = fc.array(fc.tuple(one(3, 4, 5, 5, 5), fc.option(mqttLogin, { freq: 12 })), {
    minLength: 1,
  });
  const property = fc.asyncProperty(scripts(mqttPackets), logins, async (script, logins) => {
    const send = (client, packet) => {
      const protocolId = client.version === 3 ? 'MQIsdp' : 'MQTT';
      client.send({ ...packet, protocolId, protocolVersion: client.version });
    };
    const open = (count) => {
      const [version, login] = logins[count % logins.length];
      const client = dial(broker, version);
      if (login) send(client, login);
      return client;
    };
    const clients = await play(broker, script, { open, send });
    // These two reasons would be a fault of the broker.
    const answers = clients.flatMap(({ packets }) => packets.splice(0));
    expect(answers.filter(({ reasonCode }) => [0x80, 0x83].includes(reasonCode))).toEqual([]);

    for (const clientId of ['x', 'y']) {
      const client = await logIn(broker, { clientId, clean: false });
      await client.subscribe('probe');
      await client.disconnect();
    }
    await expect.poll(() => [...vhost.queues.keys()]).toEqual([]);
    expect(errors).toEqual([]);
  });
  await fc.assert(property, fuzzing.runs(60));
});

const destination = one(
  '/queue/q',
  '/queue/q',
  '/queue/r',
  '/topic/t',
  '/exchange/amq.fanout',
  '/amq/queue/q',
  '/temp-queue/t',
);
const id = one('1', '2', '3');
const transaction = one('t', 'u');
const frame = (commands, given, optional) =>
  fc.tuple(
    one(...commands),
    fc.record({ ...given, ...optional, receipt: id }, { requiredKeys: Object.keys(given) }),
  );
const send = frame(
  ['SEND'],
  { destination },
  { transaction, persistent: one(true), 'reply-to': destination, ['__proto__']: id },
);
const stompFrames = fc.oneof(
  { arbitrary: send, weight: 8 },
  {
    arbitrary: frame(
      ['SUBSCRIBE'],
      { destination, ack: one('auto', 'client', 'client-individual') },
      { id, 'prefetch-count': id, durable: one(true) },
    ),
    weight: 4,
  },
  {
    arbitrary: frame(['ACK', 'NACK'], { nth: fc.nat(3) }, { transaction, requeue: one(false) }),
    weight: 6,
  },
  { arbitrary: frame(['BEGIN', 'BEGIN', 'COMMIT', 'ABORT'], { transaction }), weight: 6 },
  frame(['UNSUBSCRIBE'], { id }, { durable: one(true) }),
  frame(['CONNECT', 'DISCONNECT', 'MESSAGE'], {}),
);

test('STOMP frames in any order leave nothing behind', async () => {
  const { broker, vhost, errors } = await watchedBroker({ stomp: {} });
  const versions = fc.array(one('1.0', '1.1', '1.2', '1.2', '1.2', undefined), { minLength: 1 });
  const property = fc.asyncProperty(scripts(stompFrames), versions, async (script, versions) => {
    const open = (count) => {
      const version = versions[count % versions.length];
      const client = dialStomp(broker);
      if (version)
        client.write('CONNECT', { 'accept-version': version, 'heart-beat': '2000,2000' });
      return client;
    };
    const send = (client, [command, { nth, ...headers }]) => {
      const messages = client.frames.filter(({ command }) => command === 'MESSAGE');
      const id = messages.at(-1 - nth)?.headers['message-id'];
      client.write(command, nth === undefined ? headers : { ...headers, id, 'message-id': id });
    };
    const clients = await play(broker, script, { open, send });
    const answers = clients.flatMap(({ frames }) => frames.splice(0));
    expect(answers.filter(({ headers }) => headers.message === 'internal_error')).toEqual([]);

    await broker.clock.advance(DAY);
    const passing = () => [...vhost.queues.keys()].filter((name) => name.length > 1);
    await expect.poll(passing).toEqual([]);
    for (const queue of [...vhost.queues.values()]) {
      expect(await queue.backend.stats()).toMatchObject({ unacked: 0, consumers: 0 });
      await vhost.deleteQueue(queue.name);
    }
    expect(errors).toEqual([]);
  });
  await fc.assert(property, fuzzing.runs(60));
  await (await connectStomp(broker)).send('/queue/q', ['still serving']);
});
