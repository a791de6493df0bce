import { expect, test, vi } from 'vitest';
import { Message } from 'warrenmq';
import { KernelLedger } from '../../../core/kernel/store/ledger.js';
import { LogReplayer } from '../../../core/kernel/store/log-replayer.js';
import { MemoryLog } from '../../../plugins/storage-memory/memory-log.js';

// A node of a cluster serves while it replays a log that it takes over, so this can happen there.
test('a ledger that is closed during the first replay has its entries when it is opened again', async () => {
  const openLog = { log: new MemoryLog() };
  openLog.log.append('exchange/plugin', Message.create({}), true, Infinity);
  const replays = new LogReplayer(openLog, () => true, console);
  const open = (restore) => {
    const ledger = new KernelLedger('exchange/plugin', openLog, true, true, { restore });
    replays.opened(ledger);
    return ledger;
  };
  const first = open(() => {
    replays.closed(first);
    first.restorer = undefined;
  });
  await replays.restore();

  const restore = vi.fn();
  await open(restore).restored;
  expect(restore).toHaveBeenCalledOnce();
});
