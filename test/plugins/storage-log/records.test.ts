import { crc32 } from 'node:zlib';
import fc from 'fast-check';
import { describe, expect, it } from 'vitest';
import { checksum } from '../../../plugins/storage-log/files/checksum.js';
import { frame, HEADER, lengthOf } from '../../../plugins/storage-log/files/framing.js';
import { scan } from '../../../plugins/storage-log/files/scan.js';
import { parseSegmentName } from '../../../plugins/storage-log/log/segment.js';
import { fuzzing } from '../../support/fuzz.js';
import { Random } from '../../support/random.js';
import { contents, inspect, open, SMALL } from './rig.js';
import { SimulatedDisk } from './simulated-disk.js';
import { Workload } from './workload.js';

const calm = { ...SMALL, reclaimInterval: 60_000 };

/** A closed storage with records of every kind, and the bodies that were ever put in it. */
async function stocked(random) {
  const disk = new SimulatedDisk(random);
  const { log, catalog, close } = await open(disk, calm);
  const workload = new Workload(log, random);
  await catalog.commit([['key', 'value']]);
  for (let count = 0; count < 30; count++) {
    workload.step();
    if (random.oneIn(5)) await log.sync();
  }
  await close();
  const bodies = workload.steps.flat().map(([, entry]) => entry?.body);
  return { disk, bodies };
}

/** What file systems and people do to files. */
const mutilations = {
  overwrite: (file, at, junk) =>
    Buffer.concat([file.subarray(0, at), junk, file.subarray(at + junk.length)]),
  insert: (file, at, junk) => Buffer.concat([file.subarray(0, at), junk, file.subarray(at)]),
  zero: (file, at, { length }) => Buffer.from(file).fill(0, at, Math.min(file.length, at + length)),
  drop: (file, at, { length }) => Buffer.concat([file.subarray(0, at), file.subarray(at + length)]),
  repeat: (file, at, { length }) =>
    Buffer.concat([file.subarray(0, at + length), file.subarray(at)]),
  truncate: (file, at) => file.subarray(0, at),
};

const junk = fc.uint8Array({ minLength: 1, maxLength: 1500, size: 'max' });

/** The log must open, give each position once and in order, and go on working. */
async function reopen(disk) {
  await inspect(disk);
  const opened = await open(disk, { ...calm, salvage: true });
  const entries = await contents(opened.log);
  const positions = entries.map(({ position }) => position);
  expect(positions).toEqual([...new Set(positions)].sort((a, b) => a - b));
  opened.add('afterwards');
  await opened.close();
  const again = await open(disk, calm);
  expect((await again.bodies()).at(-1)).toBe('afterwards');
  await again.close();
  return entries;
}

describe('the records of a log', () => {
  it("have zlib's checksum, whatever their length", () => {
    const bytes = fc.uint8Array({ minLength: 3, maxLength: 400, size: 'max' });
    const property = fc.property(bytes, fc.nat(2 ** 32 - 1), (data, salt) => {
      expect(checksum(Buffer.from(data), 3, data.length, salt)).toBe(crc32(data.slice(3), salt));
    });
    fc.assert(property, fuzzing.runs(300));
  });

  it('are all found, wherever they lie among the windows that a file is read in', async () => {
    const size = fc.oneof(fc.nat(100), fc.nat(70_000), fc.nat(1_200_000));
    const property = fc.asyncProperty(fc.array(size, { minLength: 20 }), async (sizes) => {
      const records = sizes.map((payload) => Buffer.alloc(HEADER + payload));
      for (const record of records) frame(record, 0, record.length, 1, 7);
      const bytes = Buffer.concat(records);
      const file = { read: async (target, offset) => bytes.copy(target, 0, offset) };
      const found = [];
      const gaps = await scan(file, bytes.length, 7, (_, from, to) =>
        found.push(to - from - HEADER),
      );
      expect([found, gaps]).toEqual([sizes, []]);
    });
    await fc.assert(property, fuzzing.runs(20));
  });

  it('yield only what was stored, however their file is mutilated', async () => {
    const mutilation = fc.constantFrom(...Object.keys(mutilations));
    const property = fc.asyncProperty(fc.nat(), mutilation, junk, async (seed, name, bytes) => {
      const random = new Random(seed);
      const { disk, bodies } = await stocked(random);
      const [, node] = random.pick(disk.files(/segment$/));
      node.cached = mutilations[name](node.cached, random.below(node.cached.length), bytes);
      for (const { body } of await reopen(disk)) expect(bodies).toContain(body);
    });
    await fc.assert(property, { ...fuzzing.runs(60), endOnFailure: true });
  });

  it('leave the log usable if only their checksum is right', async () => {
    const property = fc.asyncProperty(fc.nat(), async (seed) => {
      const random = new Random(seed);
      const { disk } = await stocked(random);
      const [path, { cached }] = random.pick(disk.files(/segment$/));
      const starts = [];
      for (let at = 0; at < cached.length; at += lengthOf(cached, at)) starts.push(at);
      const start = random.pick(starts);
      const end = start + lengthOf(cached, start);
      const near = random.below(Math.min(end - start - HEADER, 30));
      cached[random.pick([start + HEADER + near, end - 1 - near])] = random.below(256);
      const kind = random.oneIn(4) ? random.below(7) : cached[start + HEADER - 1];
      frame(cached, start, end, kind, parseSegmentName(path.split('/').at(-1)).salt);
      await reopen(disk);
    });
    await fc.assert(property, { ...fuzzing.runs(60), endOnFailure: true });
  });
});
