// Two processes on one storage, as when containers share a volume but not the control socket.
import { mkdirSync, symlinkSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { drain, openChannel, publish, put, scratchDirectory } from '../support/broker.js';
import { bin, execute, launchBroker } from '../support/process.js';

const persistent = { persistent: true };
const IN_USE = /storage is in use by another running node/;
/** A process in namespaces of its own can see no other process, as in a container. */
const CONTAINER = ['unshare', '--user', '--map-root-user', '--pid', '--mount-proc', '--kill-child'];
const hasNamespaces = () => execute([...CONTAINER, 'true']).then(({ status }) => status === 0);

function startOn(storage, prefix = []) {
  const directory = scratchDirectory();
  const [config, data] = [join(directory, 'warren.json'), join(directory, 'data')];
  mkdirSync(data);
  symlinkSync(storage, join(data, 'storage'));
  writeFileSync(config, JSON.stringify({ portOffset: 'free', data }));
  return launchBroker([...prefix, ...bin('warren'), 'start', '--config', config]);
}

async function firstNode() {
  const storage = scratchDirectory();
  const first = await startOn(storage);
  const ch = await openChannel(first);
  await ch.assertQueue('orders');
  await put(ch, 'orders', ['first'], persistent);
  return { storage, first, ch };
}

test('a frozen node keeps its storage, and a killed one gives it up', async () => {
  const { storage, first } = await firstNode();
  first.child.kill('SIGSTOP');
  await expect(startOn(storage)).rejects.toThrow(IN_USE);
  await first.stop('SIGKILL');
  expect(await drain(await openChannel(await startOn(storage)), 'orders')).toEqual(['first']);
});

test('a node in another container is kept out, or fences a frozen one', async ({ skip }) => {
  if (!(await hasNamespaces())) skip();
  const { storage, first, ch } = await firstNode();
  await expect(startOn(storage, CONTAINER)).rejects.toThrow(IN_USE);

  first.child.kill('SIGSTOP');
  const late = publish(ch, '', 'orders', 'late', persistent);
  const second = await startOn(storage, CONTAINER);
  expect(await put(await openChannel(second), 'orders', ['second'], persistent)).toEqual(['ack']);
  first.child.kill('SIGCONT');
  expect(await late).toBe('nack');
  await expect.poll(() => first.stderr).toMatch(/lock of .* is lost/);

  await first.stop();
  await second.stop('SIGKILL');
  const third = await openChannel(await startOn(storage));
  expect(await drain(third, 'orders')).toEqual(['first', 'second']);
});
