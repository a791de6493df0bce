import { describe, expect, it } from 'vitest';
import { contents, inspect, message, numbered, open, SMALL } from './rig.js';
import { SimulatedDisk } from './simulated-disk.js';

const options = { ...SMALL, segmentSize: 16_384 };

describe('reclaiming', () => {
  it('gives back the space of a drained backlog, though a few old messages stay', async () => {
    const disk = new SimulatedDisk();
    const { log, add, close } = await open(disk, options);
    const bodies = numbered(5000);
    const positions = bodies.map((body) => add(body));
    const isPinned = (_, index) => index % 250 === 0;
    log.annotate(positions[0], 3, 1234);
    await log.sync();
    expect(disk.used).toBeGreaterThan(700_000);

    for (const position of positions.filter((...args) => !isPinned(...args))) log.remove(position);
    await expect.poll(() => disk.used).toBeLessThan(10_000);
    await close();

    const after = await open(disk, options);
    const entries = await contents(after.log);
    expect(entries.map(({ body }) => body)).toEqual(bodies.filter(isPinned));
    expect(entries.map(({ position }) => position)).toEqual(positions.filter(isPinned));
    expect(entries[0]).toMatchObject({ deliveries: 3, notBefore: 1234 });
    await after.close();
    expect(await inspect(disk)).toEqual([]);
  });

  it('remembers removals and annotations once the segment that held them is gone', async () => {
    const disk = new SimulatedDisk();
    const { log, add, close } = await open(disk, options);
    const bodies = numbered(300);
    const [first, second] = bodies.map((body) => add(body));
    const passThrough = () => {
      for (const body of numbered(1000)) log.remove(add(body));
    };
    passThrough();
    log.remove(first);
    log.annotate(second, 7, 0);
    passThrough();
    await log.sync();
    await expect.poll(() => disk.used).toBeLessThan(60_000);
    await close();

    const after = await open(disk, options);
    expect(await after.bodies()).toEqual(bodies.slice(1));
    expect((await contents(after.log))[0].deliveries).toBe(7);
    await after.close();
  });

  it('keeps entries that only spare memory until the log is opened again', async () => {
    const disk = new SimulatedDisk();
    const { log, add, bodies, close } = await open(disk, options);
    log.append('queue', message('spilled'), false, Infinity);
    for (const body of numbered(1000)) log.remove(add(body));
    await log.sync();
    await expect.poll(() => disk.used).toBeLessThan(options.segmentSize / 2);
    expect(await bodies()).toEqual(['spilled']);
    await close();

    const after = await open(disk, options);
    expect(await after.bodies()).toEqual([]);
    await after.close();
  });
});
