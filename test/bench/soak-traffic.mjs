// The clients of soak.mjs: some stay and check what they get, and others come and go.
import assert from 'node:assert/strict';
import { once } from 'node:events';
import { connect } from 'node:net';
import { setTimeout as sleep } from 'node:timers/promises';
import amqp from 'amqplib';
import mqtt from 'mqtt';

const TICK = 100;
const SIZES = [16, 100, 100, 300, 1000, 100, 16, 9000];
const host = '127.0.0.1';
const dying = { 'x-dead-letter-exchange': '', 'x-dead-letter-routing-key': 'dead' };
const QUEUES = {
  ordered: {},
  retried: { 'x-queue-type': 'quorum', 'x-delivery-limit': 1, ...dying },
  expiring: { 'x-message-ttl': 2000, ...dying },
  capped: { 'x-max-length': 5000, 'x-max-priority': 3 },
  shared: { 'x-max-length': 1000 },
  dead: {},
  old: {},
};

async function declare(channel) {
  const delayed = { arguments: { 'x-delayed-type': 'topic' } };
  await channel.assertExchange('later', 'x-delayed-message', delayed);
  for (const [queue, args] of Object.entries(QUEUES)) {
    await channel.assertQueue(queue, { arguments: args });
    await channel.bindQueue(queue, 'amq.topic', `${queue}.#`);
  }
  await channel.bindQueue('dead', 'later', '#');
}

/** Each has names of its own, so that anything kept by name would grow. Half leave rudely. */
const visitors = {
  async amqp(ports, number, rudely) {
    const connection = (await amqp.connect(`amqp://${host}:${ports.amqp}`)).on('error', () => {});
    const channel = await connection.createChannel();
    const name = `visitor-${number}`;
    await channel.assertExchange(name, 'topic', { autoDelete: true });
    await channel.assertQueue(name, { exclusive: rudely, autoDelete: true });
    await channel.bindQueue(name, name, `${name}.#`);
    await channel.bindQueue(name, 'amq.topic', 'capped.*');
    await channel.prefetch(20);
    for (const queue of [name, 'shared']) await channel.consume(queue, () => {});
    await channel.consume('amq.rabbitmq.reply-to', () => {}, { noAck: true });
    await channel.rpc(0x5a000a, {}, 0x5a000b); // tx.select, which amqplib does not offer
    channel.publish(name, name, Buffer.alloc(50_000), { replyTo: 'amq.rabbitmq.reply-to' });
    const failing = (await connection.createChannel()).on('error', () => {});
    await assert.rejects(failing.checkQueue(`${name}-missing`));
    if (rudely) connection.connection.stream.destroy(new Error('gone'));
    else await connection.close();
  },
  async mqtt(ports, number, rudely) {
    const client = await mqtt.connectAsync({ host, port: ports.mqtt, reconnectPeriod: 0 });
    await client.subscribeAsync(['capped/+', `visitor/${number}`], { qos: 1 });
    await client.publishAsync(`visitor/${number}`, 'hello', { qos: 1 });
    await client.endAsync(rudely);
  },
  async stomp(ports, number, rudely) {
    const socket = connect(ports.stomp, host);
    const topic = `destination:/topic/visitor.${number}`;
    socket.write('CONNECT\nlogin:guest\npasscode:guest\naccept-version:1.2\n\n\0');
    socket.write(`SUBSCRIBE\nid:1\nack:client\n${topic}\n\n\0SEND\n${topic}\n\nhello\0`);
    for (let text = ''; !text.includes('hello'); ) text += await once(socket, 'data');
    if (rudely) socket.resetAndDestroy();
    else socket.end('DISCONNECT\n\n\0');
  },
};

export async function startTraffic(ports, rate) {
  const counts = { confirmed: 0, visitors: 0 };
  const url = `amqp://${host}:${ports.amqp}`;
  const out = await (await amqp.connect(url)).createConfirmChannel();
  const reader = await (await amqp.connect(url)).createChannel();
  await declare(out);
  await reader.prefetch(200);
  let received = 0;
  await reader.consume('ordered', (message) => {
    assert.equal(message.content.readUInt32BE(), received++);
    reader.ack(message);
  });
  await reader.consume('retried', (message) => reader.nack(message));
  await reader.consume('dead', () => {}, { noAck: true });

  let rounds = 0;
  async function publish() {
    for (let count = 0; count < (rate * TICK) / 1000; count += 6) {
      const body = Buffer.alloc(SIZES[rounds % SIZES.length]);
      body.writeUInt32BE(rounds);
      const options = { persistent: rounds % 3 > 0, priority: rounds % 4 };
      for (const queue of ['ordered', 'retried', 'expiring', 'capped', 'shared']) {
        out.publish('amq.topic', `${queue}.${rounds}`, body, options);
      }
      out.publish('later', '', body, { ...options, headers: { 'x-delay': 1000 } });
      // A few messages stay for ever, and must not pin their segments.
      if (rounds++ % 1000 === 0) out.sendToQueue('old', body, { persistent: true });
    }
    await out.waitForConfirms();
    counts.confirmed = rounds * 6;
  }

  async function visit() {
    const number = counts.visitors++;
    const protocol = ['amqp', 'mqtt', 'amqp', 'stomp', 'amqp'][number % 5];
    await visitors[protocol](ports, number, number % 2 === 0);
  }

  async function watch() {
    const headers = { authorization: `Basic ${btoa('guest:guest')}` };
    const response = await fetch(`http://${host}:${ports.http}/api/queues`, { headers });
    assert.ok((await response.json()).length >= Object.keys(QUEUES).length);
  }

  let running = true;
  async function repeat(work, interval) {
    while (running) await Promise.all([work(), sleep(interval)]);
  }
  const loops = [repeat(publish, TICK), repeat(visit, TICK), repeat(watch, 5000)];

  async function finish() {
    running = false;
    await Promise.all(loops);
    for (let waited = 0; received < rounds && waited < 30_000; waited += TICK) await sleep(TICK);
    assert.equal(received, rounds);
    assert.equal((await out.checkQueue('old')).messageCount, Math.ceil(rounds / 1000));
  }
  return { counts, finish };
}
