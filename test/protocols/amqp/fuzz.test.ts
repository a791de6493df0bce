// Frames in any order, whole or damaged, from several clients.
import fc from 'fast-check';
import { expect, test } from 'vitest';
import { RawClient } from '../../support/amqp.js';
import { frame, GREETING, header, message, method, methods } from '../../support/amqp-frames.js';
import { drain, openChannel, put } from '../../support/broker.js';
import { damaged, tables } from '../../support/fields.js';
import { fuzzing, play, scripts, watchedBroker } from '../../support/fuzz.js';

const one = fc.constantFrom;
const some = (model) => fc.record(model, { requiredKeys: [] });
const mostly = (usual, odd) => fc.oneof({ arbitrary: usual, weight: 12 }, odd);
const channel = mostly(one(1, 1, 2), one(0, 3));
const exchange = one('x', 'y', 'amq.fanout', '');
const queue = one('a', 'a', 'b', 'b', '', 'amq.rabbitmq.reply-to');
const flag = one(false, false, true);
const queueArguments = some({
  'x-max-length': one(0, 2),
  'x-message-ttl': one(0, 1000),
  'x-dead-letter-exchange': exchange,
  'x-overflow': one('drop-head', 'reject-publish-dlx'),
  'x-single-active-consumer': flag,
  'x-expires': one(5000),
});
const fields = fc.record({
  ...{ queue, exchange, source: exchange, destination: exchange, key: one('a', '#') },
  ...{ durable: flag, exclusive: flag, autoDelete: flag, nowait: flag, noAck: flag },
  ...{ ifEmpty: flag, multiple: flag, global: flag, requeue: one(true, true, false) },
  type: one('direct', 'topic', 'headers'),
  count: fc.nat(2),
  arguments: mostly(fc.oneof(fc.constant({}), queueArguments), tables),
});
const useful = Object.keys(methods).filter(
  (name) => !/^connection|-ok$|empty|flow|open/.test(name),
);
const command = fc
  .tuple(channel, mostly(one(...useful), one(...Object.keys(methods))), fields, fc.nat(2))
  .map(([number, name, given, tag]) =>
    method(number, name, { ...given, tag: /consume|cancel/.test(name) ? `c${tag}` : tag }),
  );
const publish = fc
  .tuple(
    channel,
    fc.record({
      exchange: one('', '', 'x', 'amq.fanout'),
      key: one('a', 'b'),
      mandatory: flag,
      body: one('', 'm', 'm'.repeat(9000)),
      properties: some({ deliveryMode: one(2), expiration: one('0', '1000'), headers: tables }),
    }),
  )
  .map((given) => message(...given));
const reopen = channel.map((number) =>
  Buffer.concat(['close', 'close-ok', 'open'].map((name) => method(number, `channel.${name}`))),
);
const stray = one(header(1, 1), frame(3, 1, 'm'), frame(8, 0), GREETING);
const valid = mostly(fc.oneof(command, command, publish), fc.oneof(reopen, reopen, stray));

const HANDSHAKE = Buffer.concat([
  GREETING,
  method(0, 'connection.start-ok', { mechanism: 'PLAIN', response: '\0guest\0guest' }),
  method(0, 'connection.tune-ok'),
  method(0, 'connection.open', { vhost: '/' }),
  ...[1, 2].map((number) => method(number, 'channel.open')),
  method(1, 'confirm.select'),
]);

/** A client that answers a close as a real one would, so that the script can go on. */
function open(broker, handshake) {
  const client = new RawClient(broker);
  client.write(handshake);
  return client.on('received', ({ is, channel }) => {
    if (!is.endsWith('.close') || !client.socket.writable) return;
    client.send(channel, `${is}-ok`);
    if (channel > 0) client.send(channel, 'channel.open');
  });
}

test.each([
  ['valid frames in any order', valid, fc.constant(HANDSHAKE)],
  ['damaged frames', fc.oneof(valid, damaged(valid)), fc.constant(HANDSHAKE)],
  ['damaged handshakes', valid, damaged(fc.constant(HANDSHAKE))],
])('%s cause no fault, and leave nothing held', async (_, frames, handshakes) => {
  const { broker, vhost, errors } = await watchedBroker();
  const bystander = await openChannel(broker);
  await bystander.assertQueue('bystander');
  async function holds(script, handshake) {
    for (const name of ['a', 'b']) await bystander.assertQueue(name);
    await bystander.assertExchange('x', 'topic');
    const clients = await play(broker, script, {
      open: () => open(broker, handshake),
      send: (client, bytes) => client.write(bytes),
      bystanders: 1,
    });
    const faults = clients.flatMap(({ inbox }) => inbox.filter(({ code }) => code === 541));
    expect([...faults, ...errors.splice(0)]).toEqual([]);
    for (const queue of [...vhost.queues.values()].filter(({ name }) => name !== 'bystander')) {
      expect(queue.owner).toBeUndefined();
      expect(await queue.backend.stats()).toMatchObject({ unacked: 0, consumers: 0 });
      await vhost.deleteQueue(queue.name);
    }
    for (const name of ['x', 'y']) await bystander.deleteExchange(name);
    await put(bystander, 'bystander', ['alive']);
    expect(await drain(bystander, 'bystander')).toEqual(['alive']);
  }
  await fc.assert(fc.asyncProperty(scripts(frames), handshakes, holds), fuzzing.runs(25));
});
