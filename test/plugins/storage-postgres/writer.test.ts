import { expect, test } from 'vitest';
import { Message } from 'warrenmq';
import { Batch } from '../../../plugins/storage-postgres/log/batch.js';
import { LogWriter } from '../../../plugins/storage-postgres/log/writer.js';

test.each([
  { pauses: true, after: 'a large write whose messages were acked meanwhile' },
  { pauses: false, after: 'a small one', size: 100 },
  { pauses: false, after: 'one whose messages are still needed', acked: false },
  { pauses: false, after: 'one of a lone node, whose confirms wait for each write', holder: null },
])('whether a log pauses after $after', async (given) => {
  const { size = 200_000, acked = true, holder = 1, pauses } = given;
  const batch = new Batch(1);
  const commit = async () => {
    if (acked) batch.remove(0);
    return [{}];
  };
  const copy = { nextFenceValues: () => [], store: { database: { commit } } };
  const placement = { fence: { log: 'log', holder }, opened: { next: 1 }, copy };
  const writer = new LogWriter(placement, { charge() {}, release() {} }, {});
  batch.add(writer.next++, 'owner', Message.create({ body: Buffer.alloc(size) }), true, Infinity);
  writer.markChanged(batch, size);
  await writer.sync();
  // Without a pause, the loop of writes ends before any timer can run.
  const outlasts = new Promise((resolve) => process.nextTick(resolve, true));
  expect(await Promise.race([writer.stopped.then(() => false), outlasts])).toBe(pauses);
});
