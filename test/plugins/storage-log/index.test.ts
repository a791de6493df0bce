import { deepStrictEqual } from 'node:assert';
import fc from 'fast-check';
import { describe, expect, it } from 'vitest';
import { fuzzing } from '../../support/fuzz.js';
import { Random } from '../../support/random.js';
import { contents, inspect, listed, message, numbered, open } from './rig.js';
import { SimulatedDisk } from './simulated-disk.js';

const calm = { segmentSize: 256 * 1024, syncInterval: 5, reclaimInterval: 60_000 };
const busy = { ...calm, reclaimInterval: 1 };
const OWNERS = ['heavy', 'heavy', 'heavy', 'b', 'c', 'zähler'];

const withoutBodies = (entries) => entries.map(({ body, ...entry }) => entry);

const largest = (files) => files.sort(([, a], [, b]) => b.cached.length - a.cached.length)[0];

/** Segments of several blocks each. With `gaps`, they have been compacted. */
async function stocked({ gaps = false, count = 6000 } = {}) {
  const random = new Random(0);
  const disk = new SimulatedDisk(random);
  const { log, close } = await open(disk, gaps ? busy : calm);
  const garbage = [];
  for (const [at, body] of numbered(count, 16).entries()) {
    const owner = random.oneIn(50) ? `rare ${random.below(300)}` : random.pick(OWNERS);
    const sent = message(body, { priority: owner === 'b' ? at % 3 : undefined });
    const position = log.append(owner, sent, !random.oneIn(20), owner === 'c' ? at : Infinity);
    if (gaps) garbage.push(log.append('gone', message('x'.repeat(100)), true, Infinity));
    if (at % 97 === 0) log.annotate(position, 2, at % 2);
  }
  for (const position of garbage) log.remove(position);
  await log.sync();
  if (gaps) await expect.poll(() => disk.files(/-0-\w+\.segment$/).length).toBe(1);
  await close();
  const reopened = await open(disk, calm);
  const some = (await listed(reopened.log)).filter(() => random.oneIn(10));
  for (const { position } of some) reopened.log.remove(position);
  const entries = await contents(reopened.log);
  await reopened.close();
  return { disk, entries };
}

describe('the index of a segment', () => {
  it.each([false, true])('lists what a replay finds (compacted: %s)', async (gaps) => {
    const { disk, entries } = await stocked({ gaps });
    const { log, said, close } = await open(disk, calm);
    expect(entries.length).toBeGreaterThan(5000);
    deepStrictEqual(await listed(log), withoutBodies(entries));
    expect(said).toMatchObject({ warn: [], error: [] });
    await close();
  });

  it('spares a start from reading any segment but the last, after a power cut too', async () => {
    const before = new SimulatedDisk();
    const first = await open(before, calm);
    for (const body of numbered(6000)) first.add(body);
    await first.log.sync();
    const sealed = before.files(/segment$/).length - 1;
    await expect.poll(() => before.files(/index$/).length).toBe(sealed);
    await before.syncDirectory(before.files(/index$/)[0][0].replace(/\/[^/]*$/, ''));

    const disk = before.cutPower();
    const read = new Set();
    disk.syncFault = (path) => void read.add(path);
    disk.fault = (operation, path) => void (operation === 'read' && read.add(path));
    const { log, close } = await open(disk, calm);
    expect(await listed(log)).toHaveLength(6000);
    expect(sealed).toBeGreaterThan(2);
    expect([...read].filter((path) => path.endsWith('.segment'))).toHaveLength(1);
    await close();
  });

  it.each([false, true])('is made again, however it is harmed (compacted: %s)', async (gaps) => {
    const stock = await stocked({ gaps });
    const harms = fc.constantFrom('flip', 'flip', 'cut', 'delete');
    const property = fc.asyncProperty(harms, fc.boolean(), async (harm, whileOpen) => {
      const { disk, entries } = stock;
      const [path, node] = largest(disk.files(/index$/));
      const whole = Buffer.from(node.cached);
      const damage = () => {
        const at = disk.random.below(whole.length);
        if (harm === 'flip') disk.flip(path, at);
        else if (harm === 'cut') node.cached = whole.subarray(0, at);
        else disk.change([[path, undefined]]);
      };
      if (!whileOpen) damage();
      const { log, said, close } = await open(disk, busy);
      if (whileOpen) damage();
      deepStrictEqual(await listed(log), withoutBodies(entries));
      deepStrictEqual(await contents(log), entries);
      await expect
        .poll(() => disk.names.get(path)?.cached.length, { interval: 5 })
        .toBe(whole.length);
      await expect
        .poll(() => disk.names.get(path).cached.equals(whole), { interval: 5 })
        .toBe(true);
      expect(said.error).toEqual([]);
      await close();
    });
    await fc.assert(property, fuzzing.runs(5));
  });

  it.each([false, true])(
    'can be lost with a message, which harms no other (compacted: %s)',
    async (gaps) => {
      const { disk, entries } = await stocked({ gaps });
      const { log, close } = await open(disk, calm);
      const { body } = entries[1500];
      const [path, node] = disk.files(/segment$/).find(([, { cached }]) => cached.includes(body));
      disk.flip(path, node.cached.indexOf(body));
      for (const [index] of disk.files(/index$/)) disk.change([[index, undefined]]);
      deepStrictEqual(await contents(log), entries.toSpliced(1500, 1));
      await close();

      const again = await open(disk, busy);
      deepStrictEqual(await contents(again.log), entries.toSpliced(1500, 1));
      await expect.poll(() => again.said.error).toEqual([expect.stringContaining(path)]);
      await again.close();
      expect(await inspect(disk)).toEqual([expect.stringContaining(path)]);
    },
  );

  it('can be lost with several messages and the end of its segment', async () => {
    const disk = new SimulatedDisk();
    const options = { ...calm, segmentSize: 4096 };
    const { log, add, close } = await open(disk, options);
    const positions = new Map();
    for (const body of numbered(30)) {
      positions.set(body, add(body));
      // This one is never written, and so leaves a gap in the positions.
      log.remove(add('acked early'));
      await log.sync();
    }
    await expect.poll(() => disk.files(/index$/).length).toBe(1);
    const [[, node]] = disk.files(/segment$/);
    const sealed = numbered(30).filter((body) => node.cached.includes(body));
    log.remove(positions.get(sealed[10]));
    node.cached[node.cached.indexOf(sealed[3])] ^= 1;
    node.cached.fill(0, node.cached.indexOf(sealed.at(-1)));
    disk.change([[disk.files(/index$/)[0][0], undefined]]);
    const gone = [sealed[3], sealed[10], sealed.at(-1)];
    const live = numbered(30).filter((body) => !gone.includes(body));
    const found = log.entriesBetween('queue', 1, Infinity).map(({ position }) => position);
    expect(found).toEqual(expect.arrayContaining(live.map((body) => positions.get(body))));
    await close();
  });

  it('bounds a listing by the segments that it spans', async () => {
    const disk = new SimulatedDisk();
    const { log, add, close } = await open(disk, { ...calm, segmentSize: 1024 });
    const positions = numbered(100, 1024).map((body) => add(body));
    await log.sync();
    expect(log.listableUpTo(positions[10])).toBe(positions[41]);
    expect(log.listableUpTo(positions[90])).toBe(Infinity);
    await close();
  });

  it('keeps a removal that is made while neither it nor its segment can be read', async () => {
    const { disk, entries } = await stocked({ gaps: true });
    const first = await open(disk, calm);
    disk.syncFault = () => 'EIO';
    const { owner, position } = entries[0];
    expect(() => first.log.entriesBetween(owner, position, position)).toThrow(/EIO/);
    for (const entry of entries.slice(0, 3000)) first.log.remove(entry.position);
    await first.close();
    disk.syncFault = () => undefined;
    const second = await open(disk, calm);
    deepStrictEqual(await contents(second.log), entries.slice(3000));
    await second.close();
  });
});
