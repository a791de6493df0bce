import { expect, test } from 'vitest';
import { declare, numbers, ready } from '../plugins/queue-classic/queues.js';
import { collect, openChannel, put, texts } from '../support/broker.js';
import { bin, execute, launch, startProcess } from '../support/process.js';

const TOTAL = 30_000;

test('a move that is cut off by SIGKILL loses nothing, and can be run again', async () => {
  const first = await startProcess();
  const { data } = first;
  const move = [...bin('warrenctl'), '--data', data, 'move_messages', 'from', 'to', '--all'];
  let ch = await openChannel(first);
  for (const queue of ['from', 'to']) await declare(ch, queue);
  await put(ch, 'from', numbers(TOTAL), { persistent: true });

  const moving = launch(move);
  await expect.poll(() => ready(ch, 'to'), { interval: 1, timeout: 60_000 }).toBeGreaterThan(3000);
  await first.stop('SIGKILL');
  await moving.exited;

  ch = await openChannel(await startProcess({ data }));
  const left = await ready(ch, 'from');
  expect(await execute(move)).toMatchObject({ status: 0, stdout: `Moved ${left} messages\n` });
  const count = await ready(ch, 'to');
  const messages = await collect(ch, 'to');
  await expect.poll(() => messages.length, { timeout: 60_000 }).toBe(count);
  expect([...new Set(texts(messages))].join()).toBe(numbers(TOTAL).join());
});
