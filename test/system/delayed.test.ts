import { expect, test } from 'vitest';
import { bindQueue, declareDelayed, delay } from '../plugins/delayed-message/set-up.js';
import { collect, openChannel, texts } from '../support/broker.js';
import { startProcess } from '../support/process.js';

const plugins = { 'delayed-message': {} };

test('no confirmed message is lost to kill -9, whether it waits or is coming due', async () => {
  let broker = await startProcess({ plugins });
  let ch = await openChannel(broker);
  await declareDelayed(ch, 'later', 'direct');
  await bindQueue(ch, 'q', 'k');

  const confirmed = [];
  for (let round = 0; round < 4; round++) {
    const { messageCount: before } = await ch.checkQueue('q');
    const publishing = Array.from({ length: 3000 }, async (_, index) => {
      const body = `${round}/${index}`;
      if ((await delay(ch, body, 1 + (index % 1500))) === 'ack') confirmed.push(body);
    });
    await expect
      .poll(async () => (await ch.checkQueue('q')).messageCount)
      .toBeGreaterThan(before + 200);
    await broker.stop('SIGKILL');
    await Promise.all(publishing);
    broker = await startProcess({ plugins, data: broker.data });
    ch = await openChannel(broker);
  }

  const got = await collect(ch, 'q');
  await delay(ch, 'last', 1600);
  await expect.poll(() => texts(got).at(-1)).toBe('last');
  const received = new Set(texts(got));
  expect(confirmed.length).toBeGreaterThan(0);
  expect(confirmed.filter((body) => !received.has(body))).toEqual([]);
});
