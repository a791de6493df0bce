import { expect, test, vi } from 'vitest';
import type { LogEvents } from 'warrenmq';
import { MemoryLog } from '../../../plugins/storage-memory/memory-log.js';
import { collect, drain, openChannel, texts } from '../../support/broker.js';
import { delay, HOUR, setUpDelayed, waiting } from './set-up.js';

/** A broker whose log the test can watch, stall and break. */
async function setUpWithLog() {
  const log = new MemoryLog();
  let events: LogEvents;
  const storage = {
    name: 'storage-test',
    provides: 'storage',
    setup(ctx) {
      ctx.storage({
        catalog: { load: async () => [], commit: async () => {} },
        async openLog(_, given) {
          events = given;
          return log;
        },
        close: async () => {},
      });
    },
  };
  return { ...(await setUpDelayed({ use: [storage] })), log, events };
}

/** Holds up every sync until the function that it returns is called. */
function stall(log) {
  let finish: () => void;
  const synced = new Promise<void>((resolve) => {
    finish = resolve;
  });
  vi.spyOn(log, 'sync').mockReturnValue(synced);
  return finish;
}

test('a persistent message is confirmed only once it is synced', async () => {
  const { broker, ch, log } = await setUpWithLog();
  const finish = stall(log);
  let confirm: string;
  void delay(ch, 'a', HOUR).then((outcome) => {
    confirm = outcome;
  });
  await ch.checkQueue('q');
  expect([await waiting(broker), confirm]).toEqual([1, undefined]);
  finish();
  await expect.poll(() => confirm).toBe('ack');
});

test('a message that cannot be synced is nacked', async () => {
  const { ch, log } = await setUpWithLog();
  vi.spyOn(log, 'sync').mockRejectedValueOnce(new Error('no space'));
  expect(await delay(ch, 'a', HOUR)).toBe('nack');
});

test("a message stays in the exchange's ledger until its queue has it on disk", async () => {
  const { broker, ch, log } = await setUpWithLog();
  await delay(ch, 'a', HOUR);
  const finish = stall(log);
  const remove = vi.spyOn(log, 'remove');
  await broker.clock.advance(HOUR);
  expect((await ch.checkQueue('q')).messageCount).toBe(1);
  expect(remove).not.toHaveBeenCalled();
  finish();
  await expect.poll(() => remove.mock.calls).toEqual([[0]]);
});

test('a message whose read fails is read again, and a damaged one holds up no other', async () => {
  const { broker, ch, log } = await setUpWithLog();
  await delay(ch, 'damaged', HOUR);
  await delay(ch, 'a', 2 * HOUR);
  vi.spyOn(log, 'read').mockResolvedValueOnce([undefined]).mockRejectedValueOnce(new Error('EIO'));
  await broker.clock.advance(3 * HOUR);
  expect(await drain(ch, 'q')).toEqual(['a']);
  expect(await waiting(broker)).toBe(0);
});

test('while the storage fails, new messages are refused and due ones wait', async () => {
  const { broker, ch, events } = await setUpWithLog();
  const got = await collect(ch, 'q');
  await delay(ch, 'a', 30_000);
  events.failing(new Error('no space'));
  expect(await delay(await openChannel(broker), 'b', 30_000)).toBe('nack');
  await broker.clock.advance(60_000);
  expect(await waiting(broker)).toBe(1);
  events.failing();
  await expect.poll(() => texts(got)).toEqual(['a']);
});

test('the messages of an exchange that is deleted while the plugin is off are removed', async () => {
  const { broker, ch, log } = await setUpWithLog();
  await delay(ch, 'a', HOUR);
  await broker.disable('delayed-message');
  await ch.deleteExchange('later');
  await expect.poll(() => log.read([0])).toEqual([undefined]);
});
