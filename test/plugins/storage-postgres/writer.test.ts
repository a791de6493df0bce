import { setImmediate as nextTurn, setTimeout as sleep } from 'node:timers/promises';
import { expect, test, vi } from 'vitest';
import { Message } from 'warrenmq';
import { Batch } from '../../../plugins/storage-postgres/log/batch.js';
import { LogWriter } from '../../../plugins/storage-postgres/log/writer.js';

vi.mock('node:timers/promises', async (original) => ({
  ...(await original()),
  setTimeout: vi.fn(async () => {}),
}));

test.each([
  { pauses: 1, after: 'a large write whose messages were acked meanwhile' },
  { pauses: 0, after: 'a small one', size: 100 },
  { pauses: 0, after: 'one whose messages are still needed', acked: false },
  { pauses: 0, after: 'one of a lone node, whose confirms wait for each write', holder: null },
])('a log pauses $pauses times after $after', async (given) => {
  const { size = 200_000, acked = true, holder = 1, pauses } = given;
  vi.mocked(sleep).mockClear();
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
  await nextTurn();
  expect(sleep).toHaveBeenCalledTimes(pauses);
  for (const [milliseconds] of vi.mocked(sleep).mock.calls) {
    expect(milliseconds).toBeLessThanOrEqual(10);
  }
});
