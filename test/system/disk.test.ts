import { once } from 'node:events';
import { readdirSync, readFileSync, statSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { connect, drain, openChannel, publish, put } from '../support/broker.js';
import { bin, execute, startProcess } from '../support/process.js';

const persistent = { persistent: true };
const check = (data) => execute([...bin('warren'), 'check', '--data', data]);

const filesIn = (data) =>
  readdirSync(join(data, 'storage'), { recursive: true })
    .map((name) => join(data, 'storage', name))
    .filter((path) => statSync(path).isFile());

/** Makes the kernel refuse the broker's writes past this offset of any file, as a full disk does. */
async function limitFiles({ child }, bytes) {
  const limited = await execute(['prlimit', `--pid=${child.pid}`, `--fsize=${bytes}:`]);
  expect(limited).toMatchObject({ status: 0 });
}

/** A stopped node, whose queue `orders` has three messages. */
async function stocked() {
  const broker = await startProcess();
  const ch = await openChannel(broker);
  await ch.assertQueue('orders');
  await put(ch, 'orders', ['first order', 'second order', 'third order'], persistent);
  await broker.stop();
  return broker.data;
}

test('a disk that takes no more confirms nothing, lets consumers drain, and recovers', async () => {
  const broker = await startProcess();
  const ch = await openChannel(broker);
  await ch.assertQueue('orders');
  await limitFiles(broker, 100_000);
  const confirmed = [];
  for (;;) {
    const body = `${confirmed.length}`.padEnd(5000);
    if ((await publish(ch, '', 'orders', body, persistent)) === 'nack') break;
    confirmed.push(body);
  }
  expect(await put(ch, 'orders', ['refused'], persistent)).toEqual(['nack']);
  await expect.poll(() => broker.stderr).toMatch(/messages cannot be stored: EFBIG/);
  expect(`${(await ch.get('orders', { noAck: true })).content}`).toBe(confirmed.shift());

  await limitFiles(broker, 'unlimited');
  await expect.poll(() => publish(ch, '', 'orders', 'again', persistent)).toBe('ack');
  await broker.stop('SIGKILL');

  const kept = await drain(await openChannel(await startProcess({ data: broker.data })), 'orders');
  expect(confirmed.length).toBeGreaterThan(10);
  expect(kept.slice(0, confirmed.length)).toEqual(confirmed);
  expect(kept.at(-1)).toBe('again');
});

test('flipped bytes are reported by warren check and the log, and the rest is served', async () => {
  const data = await stocked();
  const damaged = [
    [/segment$/, 'second order'],
    [/catalog$/, 'orders'],
  ].map(([pattern, text]) => {
    const path = filesIn(data).find((one) => pattern.test(one));
    const bytes = readFileSync(path);
    bytes[bytes.indexOf(text)] ^= 1;
    writeFileSync(path, bytes);
    return path;
  });
  const { status, stderr } = await check(data);
  expect(status).not.toBe(0);
  for (const path of damaged) expect(stderr).toContain(path);

  const broker = await startProcess({ data });
  expect(await drain(await openChannel(broker), 'orders')).toEqual(['first order', 'third order']);
  for (const path of damaged) expect(broker.stderr).toContain(path);
  expect(readdirSync(join(data, 'storage/set-aside'))).toHaveLength(2);
});

test('a directory of a newer format is refused untouched', async () => {
  const data = await stocked();
  writeFileSync(join(data, 'storage/format'), '3\n');
  const contents = () => [readdirSync(data), filesIn(data).map((one) => readFileSync(one, 'hex'))];
  const before = contents();
  await expect(startProcess({ data })).rejects.toThrow(/has storage format 3.*newer WarrenMQ/);
  expect((await check(data)).stderr).toMatch(/has storage format 3/);
  expect(contents()).toEqual(before);
});

test.each([
  ['memory', 'set_vm_memory_high_watermark', '0', '0.9', 'memory_used'],
  ['disk', 'set_disk_free_limit', '100000TB', '1kB', 'free_disk_space'],
])(
  'the %s alarm shows in the log, status and metrics',
  async (resource, set, low, high, metric) => {
    const broker = await startProcess({}, ['--enable', 'prometheus']);
    const ctl = (...words) => execute([...bin('warrenctl'), '--data', broker.data, ...words]);
    const shown = async () => {
      const metrics = await fetch(`http://127.0.0.1:${broker.ports.prometheus}/metrics`);
      const gauge = new RegExp(`^rabbitmq_alarms_${metric}_watermark 1`, 'm');
      const { stdout } = await ctl('status');
      return [stdout.includes(`low on ${resource}`), gauge.test(await metrics.text())];
    };
    const connection = await connect(broker);
    const ch = await connection.createConfirmChannel();

    await ctl(set, low);
    const confirms = put(ch, 'any', ['held']);
    await once(connection, 'blocked');
    expect(await shown()).toEqual([true, true]);
    expect(broker.stderr).toContain(`${resource} alarm raised`);

    await ctl(set, high);
    expect(await confirms).toEqual(['ack']);
    expect(await shown()).toEqual([false, false]);
    expect(broker.stderr).toContain(`${resource} alarm cleared`);
  },
);
