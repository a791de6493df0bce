import { describe, expect, it } from 'vitest';
import { inspect, numbered, open, SMALL } from './rig.js';
import { SimulatedDisk } from './simulated-disk.js';

/** Publishes until the disk is full to the last byte, and returns what was confirmed. */
async function fill({ log, add }) {
  const confirmed = [];
  for (const body of numbered(1000)) {
    const position = add(body);
    const stored = await log.sync().then(
      () => true,
      () => false,
    );
    if (!stored) return { confirmed, refused: position };
    confirmed.push({ position, body });
  }
  throw new Error('the disk never filled');
}

const smallDisk = () => Object.assign(new SimulatedDisk(), { capacity: 20_000 });

describe('a disk that fails', () => {
  it.each(['write', 'sync'])(
    'confirms nothing after a failed %s, and writes it all again',
    async (kind) => {
      const disk = new SimulatedDisk();
      const { log, add, said, bodies } = await open(disk);
      disk.fault = (operation) => (operation === kind ? 'EIO' : undefined);
      add('in doubt');
      await expect(log.sync()).rejects.toThrow(/EIO/);
      await expect(log.sync()).rejects.toThrow(/EIO/);
      expect(await bodies()).toEqual(['in doubt']);

      disk.fault = () => undefined;
      await expect.poll(() => said.failing).toEqual(['EIO', undefined]);
      await log.sync();
      const after = await open(disk.cutPower());
      expect(await after.bodies()).toEqual(['in doubt']);
      await after.close();
    },
  );

  it('says so if it cannot close cleanly, and leaves no file open', async () => {
    const disk = new SimulatedDisk();
    const { add, close } = await open(disk);
    disk.fault = (operation) => (operation === 'sync' ? 'EIO' : undefined);
    add('unsafe');
    await expect(close()).rejects.toThrow(/EIO/);
    expect(disk.openFiles).toBe(0);
  });
});

describe('a full disk', () => {
  it.each([
    ['many segments', SMALL],
    ['one segment', { ...SMALL, segmentSize: 2 ** 20 }],
  ])('is freed by draining %s', async (_, options) => {
    const disk = smallDisk();
    const opened = await open(disk, options);
    const { confirmed, refused } = await fill(opened);
    expect(opened.said.failing).toEqual(['ENOSPC']);

    for (const { position, body } of confirmed) {
      expect(`${(await opened.log.read([position]))[0].body}`).toBe(body);
      opened.log.remove(position);
    }
    opened.log.remove(refused);
    await expect.poll(() => opened.said.failing.at(-1)).toBeUndefined();
    opened.add('there is room again');
    await opened.close();

    const after = await open(disk, options);
    expect(await after.bodies()).toEqual(['there is room again']);
    await after.close();
    expect(await inspect(disk)).toEqual([]);
  });

  it('lets a broker start and drain, and keeps what is left', async () => {
    const before = smallDisk();
    const { confirmed } = await fill(await open(before));
    const disk = before.kill();
    disk.capacity = 10_000;
    const { log, said, bodies, close } = await open(disk);
    expect(said.failing).toEqual(['ENOSPC']);
    expect(await bodies()).toEqual(confirmed.map(({ body }) => body));

    const [oldest, ...others] = confirmed;
    for (const { position } of others) log.remove(position);
    await expect.poll(() => said.failing.at(-1)).toBeUndefined();
    await close();
    const after = await open(disk);
    expect(await after.bodies()).toEqual([oldest.body]);
    await after.close();
  });

  it('does not make room with the source of a move whose target is not stored', async () => {
    const disk = smallDisk();
    const { log, add, ...opened } = await open(disk);
    const { confirmed } = await fill({ log, add, ...opened });
    for (const { position, body } of confirmed) {
      log.atomically(() => {
        add(body, 'dead letters');
        log.remove(position);
      });
    }
    let attempts = 0;
    disk.fault = (operation) => {
      if (operation === 'write') attempts++;
    };
    await expect.poll(() => attempts).toBeGreaterThan(3);
    const after = await open(disk.cutPower());
    expect(await after.bodies()).toEqual(expect.arrayContaining(confirmed.map(({ body }) => body)));
    await after.close();
  });
});
