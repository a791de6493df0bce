import fc from 'fast-check';
import { describe, expect, it } from 'vitest';
import { fuzzing } from '../../support/fuzz.js';
import { open } from './rig.js';
import { SimulatedDisk } from './simulated-disk.js';

async function reloaded(disk) {
  const { rows, said, close } = await open(disk);
  await close();
  expect(said).toMatchObject({ warn: [], error: [] });
  return rows;
}

describe('the catalog', () => {
  it('gives back any texts, as the commits left them', async () => {
    const text = fc.oneof(
      fc.string({ unit: 'binary' }),
      fc.constantFrom('', '__proto__', '\ud800', '\ud801', '\ufffd'),
    );
    const commits = fc.array(fc.array(fc.tuple(text, fc.option(text))));
    const property = fc.asyncProperty(commits, async (script) => {
      const disk = new SimulatedDisk();
      const { catalog, close } = await open(disk);
      for (const changes of script) await catalog.commit(changes);
      await close();
      const expected = [...new Map(script.flat())].filter(([, value]) => value !== null);
      expect(await reloaded(disk)).toEqual(new Map(expected));
    });
    await fc.assert(property, fuzzing.runs(50));
  });

  it('gives back many rows in the order of their last changes', async () => {
    const disk = new SimulatedDisk();
    const { catalog, close } = await open(disk);
    const expected = new Map();
    for (let commit = 0; commit < 100; commit++) {
      const changes = Array.from({ length: 200 }, (_, at) => {
        const number = commit * 200 + at;
        return [`row ${(number * 7919) % 9001}`, number % 5 === 0 ? null : `value ${number}`];
      });
      for (const [key, value] of changes) {
        expected.delete(key);
        if (value !== null) expected.set(key, value);
      }
      await catalog.commit(changes);
    }
    await close();
    expect([...(await reloaded(disk))]).toEqual([...expected]);
  });

  it('stays small while its rows come and go', async () => {
    const disk = new SimulatedDisk();
    const { catalog, close } = await open(disk);
    await catalog.commit([['kept', 'value']]);
    for (let round = 0; round < 200; round++) {
      await catalog.commit([[`row ${round}`, 'x'.repeat(10_000)]]);
      await catalog.commit([[`row ${round}`, null]]);
    }
    await close();
    expect(disk.used).toBeLessThan(400_000);
    expect(await reloaded(disk)).toEqual(new Map([['kept', 'value']]));
  });

  it('rewrites a large file only once half of it is dead', async () => {
    const disk = new SimulatedDisk();
    const { catalog, close } = await open(disk);
    const file = () => disk.files(/catalog$/)[0][1];
    const rows = (batch, value) =>
      Array.from({ length: 1000 }, (_, at) => [`${batch}.${at}`, value]);
    const value = 'x'.repeat(300);
    let large;
    for (let batch = 0; batch < 16; batch++) {
      await catalog.commit(rows(batch, value));
      if (batch === 5) large = file();
    }
    expect(file() === large).toBe(true);
    const full = disk.used;
    for (let batch = 1; batch < 16; batch++) await catalog.commit(rows(batch, null));
    await close();
    expect(disk.used).toBeLessThan(full * 0.6);
    expect(await reloaded(disk)).toEqual(new Map(rows(0, value)));
  });

  it('refuses a commit on a full disk, and takes it once there is room', async () => {
    const disk = new SimulatedDisk();
    const { catalog, close } = await open(disk);
    const changes = [['key', 'x'.repeat(5000)]];
    disk.capacity = 3000;
    await expect(catalog.commit(changes)).rejects.toThrow(/ENOSPC/);
    disk.capacity = Infinity;
    await catalog.commit(changes);
    await close();
    expect(await reloaded(disk)).toEqual(new Map(changes));
  });
});
