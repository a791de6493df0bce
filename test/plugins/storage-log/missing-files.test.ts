import { cpSync, readdirSync, readFileSync, rmSync, truncateSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, it } from 'vitest';
import plugin from '../../../plugins/storage-log/index.js';
import { connect, drain, put, scratchDirectory, setUp, startBroker } from '../../support/broker.js';
import { inspect, numbered, open, SMALL } from './rig.js';
import { SimulatedDisk } from './simulated-disk.js';

const bodies = numbered(60);
const calm = { ...SMALL, reclaimInterval: 60_000 };
const snapshot = (disk) => disk.files().map(([path, node]) => [path, node.cached.toString('hex')]);

/** A running storage of several segments, the first of which has a summary. */
async function stocked() {
  const disk = new SimulatedDisk();
  const opened = await open(disk);
  for (const key of ['a', 'b', 'c']) await opened.catalog.commit([[key, 'value']]);
  const removed = opened.add('removed');
  for (const body of bodies.slice(0, 30)) opened.add(body);
  const passing = numbered(60).map((body) => opened.add(body));
  opened.log.remove(removed);
  for (const position of passing) opened.log.remove(position);
  await expect.poll(() => disk.files(/summary$/)).not.toEqual([]);
  await opened.close();

  const again = await open(disk, calm);
  for (const body of bodies.slice(30)) again.add(body);
  await again.log.sync();
  await again.catalog.commit([['d', 'value']]);
  return { disk, close: again.close };
}

const segments = (disk) =>
  disk
    .files(/segment$/)
    .map(([path]) => path)
    .sort();
const summary = (disk) => disk.files(/summary$/)[0][0];

const remove = (disk, path) => {
  for (const name of [...disk.names.keys()]) {
    if (name === path || name.startsWith(`${path}/`)) disk.change([[name, undefined]]);
  }
  return path;
};

const cut = (disk, path, size) => {
  const node = disk.names.get(path);
  node.cached = node.cached.subarray(0, size ?? node.cached.length >> 1);
  return path;
};

const LOSSES = {
  'first segment deleted': (disk) => remove(disk, segments(disk)[0]),
  'middle segment deleted': (disk) => remove(disk, segments(disk).at(-2)),
  'last segment deleted': (disk) => remove(disk, segments(disk).at(-1)),
  'sealed segment cut': (disk) => cut(disk, segments(disk).at(-2)),
  'last segment emptied': (disk) => cut(disk, segments(disk).at(-1), 0),
  'last segment zeroed': (disk) => {
    disk.names.get(segments(disk).at(-1)).cached.fill(0, 100);
    return segments(disk).at(-1);
  },
  'summary deleted': (disk) => remove(disk, summary(disk)),
  'summary emptied': (disk) => cut(disk, summary(disk), 0),
  'log folder deleted': (disk) => remove(disk, segments(disk)[0].replace(/\/[^/]+$/, '')),
  'format file deleted': (disk) => remove(disk, '/data/storage/format'),
  'manifest deleted': (disk) => remove(disk, '/data/storage/manifest'),
  'manifest emptied': (disk) => cut(disk, '/data/storage/manifest', 0),
  'catalog deleted': (disk) => remove(disk, '/data/storage/catalog'),
  'catalog emptied': (disk) => cut(disk, '/data/storage/catalog', 0),
  'catalog cut': (disk) => cut(disk, '/data/storage/catalog'),
  'storage folder deleted': (disk) => remove(disk, '/data/storage'),
};

describe.each(['stopped', 'killed'])('a storage that was %s', (end) => {
  it.each(Object.keys(LOSSES))(
    'is refused untouched with its %s, unless salvaged',
    async (loss) => {
      const running = await stocked();
      if (end === 'stopped') await running.close();
      const disk = running.disk.kill();
      const path = LOSSES[loss](disk);
      const before = snapshot(disk);
      expect(await inspect(disk)).toContainEqual(expect.stringContaining(path));
      await expect(open(disk, calm)).rejects.toThrow(new RegExp(`${path}.*salvage`));
      expect(snapshot(disk)).toEqual(before);

      const salvaged = await open(disk, { ...calm, salvage: true });
      expect(salvaged.said.error).toContainEqual(expect.stringContaining(path));
      const left = await salvaged.bodies();
      if (!/segment|folder/.test(loss)) expect(left).toEqual(expect.arrayContaining(bodies));
      await salvaged.close();
      const after = await open(disk, calm);
      expect(await after.bodies()).toEqual(left);
      await after.close();
    },
  );
});

describe('a catalog', () => {
  const CATALOG = '/data/storage/catalog';

  it('is refused wherever it is cut, unless only a second copy is gone', async () => {
    const { disk: running } = await stocked();
    const disk = running.kill();
    const { cached } = disk.names.get(CATALOG);
    const lastCopy = cached.lastIndexOf('[["d"') - 17;
    for (let size = lastCopy - 1; size >= 0; size--) {
      cut(disk, CATALOG, size);
      await expect(open(disk, calm), `at ${size}`).rejects.toThrow(CATALOG);
    }
  });

  it('is refused if it is an older one, also from before it was rewritten', async () => {
    const disk = new SimulatedDisk();
    const { catalog, close } = await open(disk);
    for (let round = 0; round < 20; round++) await catalog.commit([['key', `${round}`]]);
    const older = disk.names.get(CATALOG).cached;
    await catalog.commit([['large', 'x'.repeat(200_000)]]);
    await close();
    disk.names.get(CATALOG).cached = older;
    await expect(open(disk)).rejects.toThrow(/catalog is cut short or out of date/);
  });
});

describe('a broker whose catalog is cut', () => {
  const salvage = { 'storage-log': { salvage: true } };

  async function broken() {
    const data = scratchDirectory();
    const { broker, ch } = await setUp({ data });
    const path = join(data, 'storage/catalog');
    const early = readFileSync(path).length;
    await ch.assertQueue('orders');
    await put(ch, 'orders', bodies, { persistent: true });
    await broker.close();
    const whole = readFileSync(path);
    truncateSync(path, early);
    return { data, restore: () => writeFileSync(path, whole) };
  }

  it('refuses to start, and has every message once the catalog is restored', async () => {
    const { data, restore } = await broken();
    await expect(startBroker({ data })).rejects.toThrow(/catalog is cut short/);
    restore();
    expect(await drain((await setUp({ data })).ch, 'orders')).toEqual(bodies);
  });

  it('keeps the messages of lost queues when it is salvaged, and at later starts', async () => {
    const { data, restore } = await broken();
    await (await startBroker({ data, plugins: salvage })).close();
    await (await startBroker({ data })).close();
    restore();
    expect(await drain((await setUp({ data, plugins: salvage })).ch, 'orders')).toEqual(bodies);
  });

  it('does not get its default user back when it is salvaged, or later', async () => {
    const { data } = await broken();
    truncateSync(join(data, 'storage/catalog'), 0);
    for (const plugins of [salvage, {}]) {
      const broker = await startBroker({ data, plugins });
      await expect(connect(broker)).rejects.toThrow(/ACCESS.REFUSED/);
      await broker.close();
    }
  });

  it('drops the messages of lost queues once the operator has deleted keep-orphans', async () => {
    const { data, restore } = await broken();
    await (await startBroker({ data, plugins: salvage })).close();
    rmSync(join(data, 'storage/keep-orphans'));
    await (await startBroker({ data })).close();
    restore();
    expect(await drain((await setUp({ data, plugins: salvage })).ch, 'orders')).toEqual([]);
  });

  it('refuses one of format 1 too, on a record boundary or off it', async () => {
    const data = scratchDirectory();
    cpSync(new URL('../../fixtures/data-1', import.meta.url), data, { recursive: true });
    const path = join(data, 'storage/catalog');
    const whole = readFileSync(path);
    // Up to the last commit with changes: the empty one after it holds nothing.
    for (let at = 0; at < whole.length - 38; at += whole.readUInt32LE(at + 4)) {
      for (const size of [at, at + 15]) {
        writeFileSync(path, whole.subarray(0, size));
        expect(await plugin.inspect(data), `at ${size}`).toContainEqual(
          expect.stringMatching(/catalog .*topology is lost/),
        );
      }
    }
    writeFileSync(path, whole.subarray(0, whole.length >> 1));
    await expect(startBroker({ data })).rejects.toThrow(/catalog is cut short/);
    expect(readdirSync(join(data, 'storage'))).toHaveLength(3);
  });
});
