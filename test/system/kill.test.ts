import { createHash } from 'node:crypto';
import { expect, test } from 'vitest';
import { collect, openChannel, publish, scratchDirectory } from '../support/broker.js';
import { bin, execute, startProcess } from '../support/process.js';

const KILLS = 5;
const QUEUES = ['kept', 'consumed', 'quorum'];
// Small segments, so that kills land in rolling, deleting and compacting as well.
const plugins = {
  'storage-log': { segmentSize: 256 * 1024, reclaimInterval: 20, cachedBacklog: 0 },
};

/** Every byte of a body, and its size, follow from its number. */
function bodyOf(number) {
  const size = number % 500 === 0 ? 200_000 : (number * 37) % 1500;
  return Buffer.alloc(size, createHash('sha256').update(String(number)).digest());
}

function numberOf({ content, properties }) {
  const { number } = properties.headers;
  if (!content.equals(bodyOf(number))) throw new Error(`message ${number} is not intact`);
  return number;
}

test('every confirmed message outlives SIGKILL, intact and in order', async () => {
  const data = scratchDirectory();
  const confirmed = [];
  const consumed = [];
  let sent = 0;

  for (let kill = 1; kill <= KILLS; kill++) {
    const broker = await startProcess({ data, plugins });
    const ch = await openChannel(broker);
    if (kill === 1) {
      await ch.assertExchange('all', 'fanout');
      for (const queue of QUEUES) {
        const type = queue === 'quorum' ? 'quorum' : 'classic';
        await ch.assertQueue(queue, { arguments: { 'x-queue-type': type } });
        await ch.bindQueue(queue, 'all', '');
      }
    }
    const consumer = await openChannel(broker);
    await consumer.prefetch(100);
    await consumer.consume('consumed', (message) => {
      consumed.push(message);
      consumer.ack(message);
    });

    const enough = confirmed.length + 1000 * kill;
    const keepPublishing = async () => {
      while (!broker.child.killed) {
        const number = sent++;
        const options = { persistent: true, headers: { number } };
        if ((await publish(ch, 'all', '', bodyOf(number), options)) === 'nack') return;
        if (confirmed.push(number) === enough) broker.child.kill('SIGKILL');
      }
    };
    await Promise.all(Array.from({ length: 300 }, keepPublishing));
    expect(confirmed.length).toBeGreaterThanOrEqual(enough);
    await broker.exited;
  }

  const broker = await startProcess({ data, plugins });
  const ch = await openChannel(broker);
  for (const queue of QUEUES) {
    const { messageCount } = await ch.checkQueue(queue);
    const messages = await collect(ch, queue);
    await expect.poll(() => messages.length, { timeout: 60_000 }).toBe(messageCount);
    const numbers = messages.map(numberOf);
    expect(numbers).toEqual([...new Set(numbers)].sort((a, b) => a - b));
    const seen = new Set(numbers.concat(queue === 'consumed' ? consumed.map(numberOf) : []));
    expect(confirmed.filter((number) => !seen.has(number))).toEqual([]);
  }
  expect(await broker.stop()).toBe(0);
  const checked = await execute([...bin('warren'), 'check', '--data', data]);
  expect(checked).toMatchObject({ status: 0, stdout: expect.stringContaining('data is sound') });
});
