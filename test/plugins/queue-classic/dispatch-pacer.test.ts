import { expect, onTestFinished, test } from 'vitest';
import { DispatchPacer } from '../../../plugins/queue-classic/consumers/dispatch-pacer.js';

test('of many slow dispatches in one turn, most wait for later turns', async () => {
  const done = [];
  const { now } = performance;
  // Each dispatch takes a millisecond.
  performance.now = () => now.call(performance) + done.length;
  onTestFinished(() => {
    performance.now = now;
  });
  const pacer = new DispatchPacer();
  const queues = Array.from({ length: 300 }, (_, index) => index);
  for (const queue of queues) pacer.run(() => done.push(queue));
  expect(done.length).toBeGreaterThanOrEqual(64);
  expect(done.length).toBeLessThanOrEqual(75);
  await expect.poll(() => done).toEqual(queues);
});
