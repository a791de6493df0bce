import { cpSync, rmSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import memory from '../../../plugins/storage-memory/index.js';
import { drain, put, scratchDirectory, setUp, startBroker } from '../../support/broker.js';

const elsewhere = { use: [{ ...memory, name: 'storage-elsewhere' }] };
const inMemory = { plugins: { 'storage-memory': {} } };

test.each([
  ['storage-elsewhere', elsewhere],
  ['storage-memory', inMemory],
])('a directory of storage-log is refused with %s, and keeps its messages', async (name, other) => {
  const data = scratchDirectory();
  const { broker, ch } = await setUp({ data });
  await ch.assertQueue('orders');
  await put(ch, 'orders', ['kept'], { persistent: true });
  await broker.close();
  await expect(startBroker({ data, ...other })).rejects.toThrow(
    new RegExp(`was used with 'storage-log', and '${name}' would start without.*export`),
  );
  expect(await drain((await setUp({ data })).ch, 'orders')).toEqual(['kept']);
});

test('a directory that has no marker is known by its files', async () => {
  const data = scratchDirectory();
  cpSync(new URL('../../fixtures/data-1', import.meta.url), data, { recursive: true });
  await expect(startBroker({ data, ...elsewhere })).rejects.toThrow(/was used with 'storage-log'/);
});

test('a directory of another storage is refused with storage-log, until its marker is deleted', async () => {
  const data = scratchDirectory();
  const marker = join(data, 'storage_plugin');
  await (await startBroker({ data, ...elsewhere })).close();
  await expect(startBroker({ data })).rejects.toThrow(`or delete ${marker}`);
  rmSync(marker);
  await expect(setUp({ data })).resolves.toBeDefined();
});

test('storage-memory leaves a directory free for any storage', async () => {
  const data = scratchDirectory();
  await (await startBroker({ data, ...inMemory })).close();
  await expect(setUp({ data })).resolves.toBeDefined();
});
