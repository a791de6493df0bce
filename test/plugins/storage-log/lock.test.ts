import { cpSync, readdirSync, rmSync, symlinkSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, it } from 'vitest';
import { localDisk } from '../../../plugins/storage-log/files/disk.js';
import { fencedDisk } from '../../../plugins/storage-log/files/fenced-disk.js';
import { DirectoryLock } from '../../../plugins/storage-log/files/lock.js';
import plugin from '../../../plugins/storage-log/index.js';
import {
  connect,
  drain,
  openChannel,
  put,
  scratchDirectory,
  setUp,
  startBroker,
} from '../../support/broker.js';

const persistent = { persistent: true };
const IN_USE = /storage is in use by another running node/;

async function running() {
  const data = scratchDirectory();
  const { broker, ch } = await setUp({ data });
  await ch.assertQueue('orders');
  await put(ch, 'orders', ['first'], persistent);
  return { data, broker, ch, storage: join(data, 'storage') };
}

describe('a storage that is in use', () => {
  it('keeps out a second node, a reset and a check, without the control socket', async () => {
    const { data, ch } = await running();
    rmSync(join(data, 'run'), { recursive: true });
    await expect(startBroker({ data })).rejects.toThrow(IN_USE);
    await expect(plugin.erase(data)).rejects.toThrow(IN_USE);
    expect(await plugin.inspect(data)).toEqual([expect.stringContaining('in use')]);
    expect(await put(ch, 'orders', ['second'], persistent)).toEqual(['ack']);
  });

  it('keeps out a node that shares nothing but the storage', async () => {
    const data = scratchDirectory();
    symlinkSync((await running()).storage, join(data, 'storage'));
    await expect(startBroker({ data })).rejects.toThrow(IN_USE);
  });

  it('does not keep a node out of a snapshot of it', async () => {
    const data = scratchDirectory();
    cpSync((await running()).storage, join(data, 'storage'), { recursive: true });
    expect(await drain((await setUp({ data })).ch, 'orders')).toEqual(['first']);
  });

  it('confirms no more, and serves nobody, once another node has got in', async () => {
    const { data, broker, ch, storage } = await running();
    rmSync(join(data, 'run'), { recursive: true });
    rmSync(
      join(
        storage,
        readdirSync(storage).find((file) => file.startsWith('lock-')),
      ),
    );
    expect(await put(ch, 'orders', ['late'], persistent)).toEqual(['nack']);
    const second = await setUp({ data });
    await put(second.ch, 'orders', ['second'], persistent);
    await expect(connect(broker)).rejects.toThrow();
    expect((await broker.command('check_running')).failure.reason).toMatch(/lock of .* is lost/);

    await expect(broker.close()).rejects.toThrow(/is lost/);
    broker.close = async () => {};
    await second.broker.close();
    expect(await plugin.inspect(data)).toEqual([]);
    const ch3 = await openChannel(await startBroker({ data }));
    expect(await drain(ch3, 'orders')).toEqual(['first', 'second']);
  });
});

describe('the lock', () => {
  it('goes to one at most of those who ask at once', async () => {
    const directory = scratchDirectory();
    const asked = await Promise.allSettled(
      [1, 2, 3, 4].map(() => DirectoryLock.acquire(directory)),
    );
    const locks = asked.flatMap(({ value }) => value ?? []);
    expect(locks).toHaveLength(1);
    locks[0].release();
    expect(readdirSync(directory)).toEqual([]);
  });

  it('fails a sync that ends after it was lost', async () => {
    const directory = join(scratchDirectory(), 'storage');
    const lock = await DirectoryLock.acquire(directory);
    const file = fencedDisk(localDisk, () => lock.verify()).open(join(directory, 'file'), 'create');
    const syncing = file.sync();
    rmSync(directory, { recursive: true });
    await expect(syncing).rejects.toThrow(/is lost/);
    file.close();
  });
});
