// Long body frames are read from the socket straight into their message.
import { randomBytes } from 'node:crypto';
import amqp from 'amqplib';
import fc from 'fast-check';
import { expect, onTestFinished, test } from 'vitest';
import { brief, openRaw } from '../../support/amqp.js';
import { frame, header, message, method } from '../../support/amqp-frames.js';
import { publish, startBroker } from '../../support/broker.js';
import { issue, serverFiles } from '../../support/certificates.js';
import { fuzzing } from '../../support/fuzz.js';
import { operate } from '../../support/operations.js';

const FRAME = 131_064;
const noise = randomBytes(2_000_000);

async function consuming(broker) {
  const client = await openRaw(broker);
  await client.call(1, 'queue.declare', { queue: 'q' });
  await client.call(1, 'basic.consume', { queue: 'q', noAck: true });
  return client;
}

function framesOf(channel, body, size) {
  const frames = [method(channel, 'basic.publish', { key: 'q' }), header(channel, body.length)];
  for (let at = 0; at < body.length; at += size) {
    frames.push(frame(3, channel, body.subarray(at, at + size)));
  }
  return frames;
}

test('the frames of two channels, and heartbeats, may come in any mix', async () => {
  const client = await consuming(await startBroker());
  await client.call(2, 'channel.open');
  const bodies = fc.nat(noise.length).map((from) => noise.subarray(from));
  const frameSize = fc.oneof(fc.constant(FRAME), fc.integer({ min: 20_000, max: FRAME }));
  async function holds(one, other, size, turns) {
    const sources = [framesOf(1, one, size), framesOf(2, other, size), Array(5).fill(frame(8, 0))];
    const mixed = turns.flatMap((turn) => sources[turn].splice(0, 1));
    client.write(...mixed, ...sources.flat());
    const received = [(await client.next()).body, (await client.next()).body];
    for (const body of [one, other]) expect(received.includes(body.toString('latin1'))).toBe(true);
  }
  const turns = fc.array(fc.nat(2), { minLength: 30 });
  await fc.assert(fc.asyncProperty(bodies, bodies, frameSize, turns, holds), fuzzing.runs(15));
});

test('a long frame without its end marker is a frame error', async () => {
  const client = await consuming(await startBroker());
  const frames = framesOf(1, noise, FRAME);
  frames[9].fill(0, FRAME + 7);
  client.write(...frames);
  expect(brief(await client.next())).toMatch(/^connection 501 .*invalid_frame_end_marker/);
});

test('they count among the bytes that a connection has sent', async () => {
  const { broker, table } = await operate();
  const client = await consuming(broker);
  client.write(message(1, { key: 'q', body: noise }, FRAME));
  await client.next();
  const counts = (await table('list_connections', 'recv_oct')).flat();
  expect(counts).toContain(client.socket.bytesWritten);
});

test('they arrive intact over TLS, whose socket has other bytes', async () => {
  const authority = issue({ CN: 'Test CA' });
  const broker = await startBroker({ plugins: { amqp: { tls: serverFiles(authority) } } });
  const { host, port } = broker.address('amqp/tls');
  const connection = await amqp.connect(`amqps://${host}:${port}`, { ca: authority.cert });
  onTestFinished(() => connection.close());
  const ch = await connection.createConfirmChannel();
  await ch.assertQueue('q');
  await publish(ch, '', 'q', noise);
  expect((await ch.get('q')).content.equals(noise)).toBe(true);
});
