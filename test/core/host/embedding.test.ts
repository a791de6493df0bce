import { readdirSync, statSync } from 'node:fs';
import { join } from 'node:path';
import { expect, onTestFinished, test } from 'vitest';
import { createBroker } from 'warrenmq';
import {
  connect,
  drain,
  openChannel,
  put,
  scratchDirectory,
  setUp,
  startBroker,
} from '../../support/broker.js';
import { execute, root } from '../../support/process.js';

test('port 0 takes a free port, and a closed broker refuses connections', async () => {
  const broker = await createBroker({ plugins: { amqp: { port: 0 } }, log: { level: 'silent' } });
  onTestFinished(() => broker.close());
  const url = `amqp://127.0.0.1:${broker.address('amqp').port}`;
  expect(() => broker.address('stomp')).toThrow("no listener 'stomp'; the broker has amqp");
  const connection = await connect({ url });
  const closed = new Promise((resolve) => connection.on('close', resolve));
  await Promise.all([broker.close(), broker.close()]);
  expect(await closed).toMatchObject({ code: 320 });
  await expect(broker.enable('stomp')).rejects.toThrow('stopping');
});

test('no handle is left at the moment that close resolves', async () => {
  const script = `import { createBroker } from 'warrenmq';
    for (const data of [undefined, ${JSON.stringify(scratchDirectory())}]) {
      const broker = await createBroker({ data, plugins: { amqp: { port: 0 } } });
      await broker.close();
      console.error(process.getActiveResourcesInfo().join());
    }`;
  const argv = [process.execPath, '--input-type=module', '--eval', script];
  const { stderr } = await execute(argv, { cwd: root });
  // That pipe is the standard error itself.
  expect(stderr).toBe('PipeWrap\nPipeWrap\n');
});

test('brokers in one process share nothing', async () => {
  const all = await Promise.all(Array.from({ length: 10 }, () => setUp()));
  for (const [index, { ch }] of all.entries()) {
    await ch.assertQueue('q');
    await put(ch, 'q', [`${index}`]);
  }
  await all.pop().broker.close();
  for (const [index, { ch }] of all.entries()) expect(await drain(ch, 'q')).toEqual([`${index}`]);
});

test('a broker needs no protocol, and one with no auth plugin lets nobody in', async () => {
  expect((await startBroker({ preset: 'none' })).footprint().listeners).toBe(0);
  const locked = await startBroker({ preset: 'none', plugins: { amqp: {} } });
  await expect(connect(locked)).rejects.toThrow('403');
});

test('an offset that leads past the last port is named as the cause', async () => {
  await expect(startBroker({ portOffset: 60_000 })).rejects.toThrow(
    "the port offset takes amqp's port 5672 to 65672",
  );
});

test('a busy port is a one-line error, and the data directory is given up', async () => {
  const { port } = (await startBroker()).address('amqp');
  const data = scratchDirectory();
  await expect(startBroker({ data, plugins: { amqp: { port } } })).rejects.toMatchObject({
    code: 'unavailable',
    message: expect.stringMatching(`^amqp cannot listen on 127.0.0.1:${port}: .*already in use.*$`),
  });
  await startBroker({ data });
});

test.each([
  ['short', 'data'],
  ['too long for a socket', 'd'.repeat(150)],
])('one of several nodes gets a data directory whose path is %s', async (_, name) => {
  const data = join(scratchDirectory(), name);
  const outcomes = await Promise.allSettled([1, 2, 3].map(() => startBroker({ data })));
  const refusal = `cannot use the data directory ${data}: it is in use by another running node`;
  expect(outcomes.flatMap(({ reason }) => reason?.message ?? [])).toEqual([refusal, refusal]);
  expect(readdirSync(join(data, 'run'))).toEqual(['control.sock']);
  expect(statSync(join(data, 'run')).mode & 0o777).toBe(0o700);
  expect(statSync(join(data, 'run/control.sock')).mode & 0o777).toBe(0o600);
});

test("the test broker's clock makes an hour pass at once", async () => {
  const broker = await startBroker();
  const ch = await openChannel(broker);
  await ch.assertQueue('q', { messageTtl: 3_600_000 });
  await put(ch, 'q', ['x']);
  await broker.clock.advance(3_000_000);
  expect((await ch.checkQueue('q')).messageCount).toBe(1);
  await broker.clock.advance(600_000);
  expect((await ch.checkQueue('q')).messageCount).toBe(0);
});
