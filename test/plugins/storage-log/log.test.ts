import { setImmediate } from 'node:timers/promises';
import fc from 'fast-check';
import { describe, expect, it } from 'vitest';
import { localDisk } from '../../../plugins/storage-log/files/disk.js';
import { scratchDirectory } from '../../support/broker.js';
import { fuzzing } from '../../support/fuzz.js';
import { Random } from '../../support/random.js';
import { agreedContents, contents, harmIndexes, message, numbered, open, SMALL } from './rig.js';
import { SimulatedDisk } from './simulated-disk.js';
import { essence, Workload } from './workload.js';

describe('a log', () => {
  it('agrees with a model, while it is written, reclaimed, closed and opened', async () => {
    const actions = fc.array(fc.constantFrom('work', 'work', 'sync', 'compare', 'reopen', 'harm'), {
      size: 'medium',
    });
    const property = fc.asyncProperty(fc.nat(), actions, async (seed, script) => {
      const random = new Random(seed);
      const disk = new SimulatedDisk(random);
      const harmed = script.includes('harm');
      let opened = await open(disk);
      let workload = new Workload(opened.log, random);
      for (const action of [...script, 'compare', 'reopen', 'compare']) {
        if (action === 'sync') await opened.log.sync();
        else if (action === 'harm') harmIndexes(disk);
        else if (action === 'compare') {
          expect(essence(await agreedContents(opened.log))).toEqual(
            essence([...workload.live.values()]),
          );
        } else if (action === 'reopen') {
          await opened.close();
          const warn = opened.said.warn.filter(
            (line) => !harmed || !line.includes('.index is made again'),
          );
          expect({ ...opened.said, warn }).toMatchObject({ warn: [], error: [] });
          opened = await open(disk);
          const durable = [...workload.live.values()].filter((entry) => entry.durable);
          workload = new Workload(opened.log, random, durable);
        } else {
          for (let count = 0; count < 30; count++) workload.step();
          await setImmediate();
        }
      }
      await opened.close();
      expect(disk.openFiles).toBe(0);
    });
    await fc.assert(property, fuzzing.runs(25));
  });

  it('writes only the later part of an unread backlog past the page cache', async () => {
    const disk = new SimulatedDisk(new Random(1));
    const { log, add, close } = await open(disk, { ...SMALL, cachedBacklog: 20_000 });
    const openFile = disk.open.bind(disk);
    let uncachedWrites = 0;
    disk.open = (...args) => {
      const file = openFile(...args);
      const writeUncached = (...parts) => {
        uncachedWrites++;
        return file.writeUncached(...parts);
      };
      return { ...file, writeUncached };
    };
    for (const body of numbered(15, 1000)) add(body);
    await log.sync();
    expect(uncachedWrites).toBe(0);
    for (const body of numbered(15, 1000)) add(body);
    await log.sync();
    expect(uncachedWrites).toBeGreaterThan(0);
    await close();
  });

  it('gives all who wait for one sync the same promise, and syncs once for them', async () => {
    const disk = new SimulatedDisk();
    const { log, add, close } = await open(disk, { syncInterval: 60_000 });
    let syncs = 0;
    disk.fault = (operation) => {
      if (operation === 'sync') syncs++;
    };
    const promises = numbered(50).map((body) => add(body) && log.sync());
    await promises[0];
    await log.sync();
    expect([new Set(promises).size, syncs]).toEqual([1, 1]);
    await close();
  });

  it('syncs a change soon even if nobody asks', async () => {
    const disk = new SimulatedDisk();
    const { add, close } = await open(disk);
    add('unasked');
    await expect.poll(() => disk.files(/segment$/)[0][1].stored.includes('unasked')).toBe(true);
    await close();
  });

  it('stores a message once for many queues', async () => {
    const disk = new SimulatedDisk();
    const { log, close } = await open(disk, {});
    const shared = message('x'.repeat(100_000));
    for (let queue = 0; queue < 1000; queue++) log.append(`q${queue}`, shared, true, Infinity);
    await close();
    expect(disk.used).toBeLessThan(150_000);
  });

  it('never reuses a position or an epoch, even once it is empty', async () => {
    const disk = new SimulatedDisk();
    const first = await open(disk);
    const positions = numbered(100).map((body) => first.add(body));
    for (const position of positions) first.log.remove(position);
    await expect.poll(() => disk.used > 0 && disk.used < 1000).toBe(true);
    await first.close();
    const second = await open(disk);
    expect(second.add('next')).toBeGreaterThan(positions.at(-1));
    expect(second.log.epoch).toBeGreaterThan(first.log.epoch);
    await second.close();
  });

  it('doubts the entries that outlived a crash, through later clean restarts too', async () => {
    let disk = new SimulatedDisk();
    const first = await open(disk);
    first.add('before');
    await first.close();
    const second = await open(disk);
    expect(await contents(second.log)).toMatchObject([{ doubtful: false }]);
    disk = disk.cutPower();
    const third = await open(disk);
    third.add('after');
    await third.close();
    const fourth = await open(disk);
    expect(await contents(fourth.log)).toMatchObject([{ doubtful: true }, { doubtful: false }]);
    await fourth.close();
  });

  it('knows a clean stop, however full that leaves the segment', async () => {
    for (let size = 1860; size < 2000; size += 20) {
      const disk = new SimulatedDisk();
      const first = await open(disk);
      first.add('x'.repeat(size));
      await first.close();
      const second = await open(disk);
      expect(await contents(second.log)).toMatchObject([{ doubtful: false }]);
      await second.close();
    }
  });

  it('has few files open, however many queues read at once', async () => {
    const disk = new SimulatedDisk();
    const { log, add, close } = await open(disk);
    const positions = numbered(200).map((body) => add(body));
    await log.sync();
    let most = 0;
    disk.fault = () => {
      most = Math.max(most, disk.openFiles);
    };
    const messages = await Promise.all(positions.map((position) => log.read([position])));
    expect(messages.map(([{ body }]) => `${body}`)).toEqual(numbered(200));
    expect(most).toBeLessThan(8);
    await close();
  });

  it('replays only what was there at the call, and has not been removed since', async () => {
    const { log, add, close } = await open(new SimulatedDisk());
    const [first, second, third] = numbered(3).map((body) => add(body));
    const seen = [];
    await log.replay((_, { position }) => {
      seen.push(position);
      log.remove(second);
      add('later');
    });
    expect(seen).toEqual([first, third]);
    expect(await log.read([second, 0, 999])).toEqual([undefined, undefined, undefined]);
    await close();
  });

  it('reports congestion while it outruns the disk, and keeps messages of any size', async () => {
    const directory = scratchDirectory();
    const sizes = [0, 255 * 1024, 256 * 1024, 3_000_000, 34_000_000, 1];
    const first = await open(localDisk, {}, directory);
    const positions = sizes.map((size) => first.add(Buffer.alloc(size, size % 251)));
    expect(first.said.congested).toEqual([true]);
    await expect.poll(() => first.said.congested).toEqual([true, false]);
    await first.close();

    const second = await open(localDisk, {}, directory);
    const messages = await second.log.read(positions.toReversed());
    const intact = messages.map(
      ({ body }) => body.equals(Buffer.alloc(body.length, body.length % 251)) && body.length,
    );
    expect(intact).toEqual(sizes.toReversed());
    await second.close();
  });
});
