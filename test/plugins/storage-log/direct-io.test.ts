import { createCipheriv } from 'node:crypto';
import fs, { readFileSync, renameSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, onTestFinished, test, vi } from 'vitest';
import { localDisk } from '../../../plugins/storage-log/files/disk.js';
import { scratchDirectory } from '../../support/broker.js';
import { numbered, open } from './rig.js';
import { SimulatedDisk } from './simulated-disk.js';

const MIB = 1024 * 1024;

test('uncached writes of any size and alignment, to two files at once, read back whole', async () => {
  const noise = createCipheriv('aes-128-ctr', Buffer.alloc(16), Buffer.alloc(16));
  const directory = scratchDirectory();
  const fill = async (name) => {
    const file = localDisk.open(join(directory, name), 'create');
    const all = [];
    for (const sizes of [[MIB], [5, MIB / 2], [100], [31, 5 * MIB, 31, 4 * MIB], [3929, MIB]]) {
      const parts = sizes.map((size) => noise.update(Buffer.alloc(size)));
      await file.writeUncached(parts, file.size());
      all.push(...parts);
      expect(readFileSync(join(directory, name)).equals(Buffer.concat(all))).toBe(true);
    }
    file.close();
  };
  await fill('alone');
  await Promise.all([fill('a'), fill('b')]);
});

test('uncached reads of any size and alignment give what cached ones do', async () => {
  const noise = createCipheriv('aes-128-ctr', Buffer.alloc(16), Buffer.alloc(16));
  const file = localDisk.open(join(scratchDirectory(), 'file'), 'create');
  onTestFinished(() => file.close());
  await file.writeUncached([noise.update(Buffer.alloc(3 * MIB + 77))], 0);
  for (const length of [100, MIB / 2 + 1, MIB, 2 * MIB]) {
    const reads = [0, 4095, MIB + 5, 2 * MIB + 77, 3 * MIB].map(async (offset) => {
      const [cached, uncached] = [Buffer.alloc(length, 1), Buffer.alloc(length, 2)];
      await file.readUncached(uncached, offset);
      await file.read(cached, offset);
      expect(uncached.equals(cached), `${length} bytes at ${offset}`).toBe(true);
    });
    await Promise.all(reads);
  }
});

test('an uncached write does not reach a copy that has taken the name of its file', async () => {
  const path = join(scratchDirectory(), 'file');
  const file = localDisk.open(path, 'create');
  onTestFinished(() => file.close());
  writeFileSync(`${path}.copy`, 'copy');
  renameSync(`${path}.copy`, path);
  await file.writeUncached([Buffer.alloc(MIB)], 0);
  expect([file.size(), readFileSync(path).length]).toEqual([MIB, 4]);
});

test.each([false, true])(
  'a log writes past the page cache only while its backlog is unread (consumed: %s)',
  async (consumed) => {
    const disk = new SimulatedDisk();
    const { log, add, bodies, close } = await open(disk);
    const sent = numbered(40, 300);
    const positions = [];
    for (const body of sent) {
      positions.push(add(body));
      await log.sync();
      if (consumed && positions.length > 2) log.remove(positions.shift());
    }
    expect(disk.directBytes > 0).toBe(!consumed);
    expect(await bodies()).toEqual(sent.slice(-positions.length));
    await close();
  },
);

describe.runIf(process.platform === 'linux')('a file system that fails direct writes', () => {
  const bytes = Buffer.alloc(MIB, 'chunk');

  /** A new file there, and a fresh copy of the module, which remembers such a failure. */
  async function fileThatFailsWith(code) {
    const { openSync } = fs;
    onTestFinished(() => vi.restoreAllMocks());
    vi.spyOn(fs, 'openSync').mockImplementation((path, flags, mode) =>
      openSync(path, typeof flags === 'number' ? flags & ~fs.constants.O_DIRECT : flags, mode),
    );
    // Only the direct write uses this call.
    const directWrite = vi.spyOn(fs, 'write').mockImplementation((...args) => {
      args.at(-1)(Object.assign(new Error(code), { code }));
    });
    vi.resetModules();
    const { localDisk } = await import('../../../plugins/storage-log/files/disk.js');
    const path = join(scratchDirectory(), 'file');
    const file = localDisk.open(path, 'create');
    onTestFinished(() => file.close());
    return { file, path, directWrite };
  }

  test('for their alignment gets the bytes through the page cache', async () => {
    const { file, path, directWrite } = await fileThatFailsWith('EINVAL');
    await file.writeUncached([bytes], 0);
    expect(directWrite).toHaveBeenCalledOnce();
    expect(readFileSync(path).equals(bytes)).toBe(true);
  });

  test('for another reason fails one write, and takes the next through the page cache', async () => {
    const { file, path } = await fileThatFailsWith('ENOTSUP');
    await expect(file.writeUncached([bytes], 0)).rejects.toThrow('ENOTSUP');
    await file.writeUncached([bytes], 0);
    expect(readFileSync(path).equals(bytes)).toBe(true);
  });
});
