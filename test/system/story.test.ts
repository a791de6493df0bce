import { expect, test } from 'vitest';
import { openChannel, publish, scratchDirectory } from '../support/broker.js';
import { startProcess } from '../support/process.js';

const KEYS = 1000;
const PER_KEY = 100;
const TOTAL = KEYS * PER_KEY;
const PUBLISHERS = 4;
const CONSUMERS = 3;
const KILLS = 4;
const WINDOW = 1500;

const once = { 'x-message-deduplication': true, 'x-cache-ttl': 3_600_000 };
const inOrder = { 'x-group-header': 'key', 'x-retry-delay': 5, 'x-retry-multiplier': 2 };
const keyOf = (number) => number % KEYS;

/** Owns some of the keys. On each connection it starts again from its first unconfirmed message. */
class Publisher {
  confirmed = 0;
  sent = 0;
  resent = 0;
  numbers;

  constructor(index) {
    this.numbers = Array.from({ length: TOTAL / PUBLISHERS }, (_, at) => at * PUBLISHERS + index);
  }

  /** Resolves once all is confirmed, or the connection is lost. */
  async run(ch, progress) {
    // It also forgets some confirms, as one that had crashed itself would.
    let next = Math.max(0, this.confirmed - 100);
    let lost = false;
    const keepSending = async () => {
      while (!lost && next < this.numbers.length) {
        const at = next++;
        const number = this.numbers[at];
        if (at < this.sent) this.resent++;
        this.sent = Math.max(this.sent, at + 1);
        const options = {
          persistent: true,
          messageId: `m${number}`,
          headers: { key: keyOf(number) },
        };
        const confirm = await publish(ch, 'orders', '', String(number), options).catch(
          () => 'nack',
        );
        if (confirm === 'nack') lost = true;
        else if (at === this.confirmed) progress(++this.confirmed);
      }
    };
    await Promise.all(Array.from({ length: WINDOW / PUBLISHERS }, keepSending));
  }
}

/** What the consumers have seen, all together. */
class Record {
  /** For each key, how many of its messages have been delivered, and who has one now. */
  delivered = new Array(KEYS).fill(0);
  holders = new Map();
  faults = [];
  deliveries = 0;
  failures = 0;
  deaths = 0;

  note(number, redelivered, holder) {
    const key = keyOf(number);
    const turn = Math.floor(number / KEYS);
    if (turn > this.delivered[key]) this.faults.push(`${number} has overtaken another`);
    if (turn < this.delivered[key] && !redelivered) this.faults.push(`${number} is a duplicate`);
    if (this.holders.get(key)?.alive) this.faults.push(`key ${key} is out twice`);
    this.delivered[key] = Math.max(this.delivered[key], turn + 1);
    this.holders.set(key, holder);
    this.deliveries++;
  }
}

/** A consumer that fails with some messages, and now and then dies and is replaced. */
async function consume(broker, record) {
  const ch = await openChannel(broker);
  const self = { alive: true };
  const end = () => {
    self.alive = false;
    ch.connection.stream.destroy(new Error('the consumer has died'));
  };
  ch.on('close', end);
  broker.consumers.push(end);
  await ch.prefetch(200);
  await ch.consume('work', (message) => {
    if (!self.alive) return;
    const number = Number(message.content);
    record.note(number, message.fields.redelivered, self);
    const { deliveries } = record;
    setImmediate(() => {
      if (!self.alive) return;
      if (deliveries % 7919 === 0) {
        record.deaths++;
        end();
        // The broker may be killed while the successor connects.
        consume(broker, record).catch(() => {});
        return;
      }
      record.holders.delete(keyOf(number));
      if (deliveries % 37 > 0) ch.ack(message);
      else {
        record.failures++;
        ch.nack(message);
      }
    });
  });
  if (broker.child.killed) end();
}

async function start(data, record) {
  const broker = await startProcess({ data, plugins: { deduplication: {} } });
  const ch = await openChannel(broker);
  await ch.assertExchange('orders', 'fanout');
  // Nobody consumes `audit`, so it shows how often each message was queued.
  for (const [queue, args] of Object.entries({ work: { ...once, ...inOrder }, audit: once })) {
    await ch.assertQueue(queue, { arguments: args });
    await ch.bindQueue(queue, 'orders', '');
  }
  Object.assign(broker, { ch, consumers: [] });
  for (let count = 0; count < CONSUMERS; count++) await consume(broker, record);
  return broker;
}

test('through kills, resends and failures, each message is queued once and keeps its order', async () => {
  const data = scratchDirectory();
  const publishers = Array.from({ length: PUBLISHERS }, (_, index) => new Publisher(index));
  const sum = (field) => publishers.reduce((total, publisher) => total + publisher[field], 0);
  const record = new Record();
  let broker;
  for (let life = 1; life <= KILLS + 1; life++) {
    broker = await start(data, record);
    const channels = await Promise.all(publishers.map(() => openChannel(broker)));
    const killInTime = () => {
      if (life > KILLS || sum('confirmed') < (TOTAL * life) / (KILLS + 1)) return;
      broker.child.kill('SIGKILL');
    };
    await Promise.all(publishers.map((one, index) => one.run(channels[index], killInTime)));
    if (life > KILLS) break;
    await broker.exited;
    for (const end of broker.consumers) end();
  }

  expect(sum('confirmed')).toBe(TOTAL);
  const waiting = async (queue) => (await broker.ch.checkQueue(queue)).messageCount;
  await expect.poll(() => waiting('work'), { timeout: 120_000 }).toBe(0);
  await expect.poll(() => record.delivered).toEqual(new Array(KEYS).fill(PER_KEY));
  expect(record.faults.slice(0, 10)).toEqual([]);

  const audited = new Set();
  expect(await waiting('audit')).toBe(TOTAL);
  await broker.ch.consume('audit', ({ content }) => audited.add(Number(content)), { noAck: true });
  await expect.poll(() => audited.size, { timeout: 60_000 }).toBe(TOTAL);
  expect(Math.min(sum('resent'), record.failures, record.deaths)).toBeGreaterThan(KILLS);
}, 300_000);
