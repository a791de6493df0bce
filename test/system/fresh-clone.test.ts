import { execFileSync } from 'node:child_process';
import { cpSync, existsSync, statSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import amqp from 'amqplib';
import { expect, onTestFinished, test } from 'vitest';
import { scratchDirectory } from '../support/broker.js';
import { execute, launchBroker, root } from '../support/process.js';

/** The working tree as a clone would have it: with nothing installed, and nothing built. */
function freshClone() {
  const clone = scratchDirectory();
  const listing = ['ls-files', '-z', '--cached', '--others', '--exclude-standard'];
  for (const file of execFileSync('git', listing, { cwd: root, encoding: 'utf8' }).split('\0')) {
    if (file && existsSync(join(root, file))) cpSync(join(root, file), join(clone, file));
  }
  return clone;
}

test('in a fresh clone, npm start installs, builds, and runs a broker with the flags given', async () => {
  const cwd = freshClone();
  writeFileSync(join(cwd, 'free.yaml'), 'portOffset: free\n');
  const flags = ['--config', 'free.yaml', '--data', 'data', '--enable', 'stomp'];
  const broker = await launchBroker(['npm', 'start', '--', ...flags], { cwd });
  // Killing npm would leave the broker running, but it passes on SIGTERM.
  onTestFinished(() => broker.stop());

  expect(Object.keys(broker.ports).sort()).toEqual(['amqp', 'http', 'stomp']);
  await expect.poll(() => broker.stdout).toContain(`http://127.0.0.1:${broker.ports.http}/`);
  const connection = await amqp.connect(broker.url);
  expect(connection.connection.serverProperties.product).toBeTypeOf('string');
  await connection.close();

  // The first npx links the clone into its cache, which runs the script `prepare`.
  const builtAt = () => statSync(join(cwd, 'dist/core/index.js')).mtimeMs;
  const before = builtAt();
  const npx = ['npx', '--offline', '--cache', scratchDirectory()];
  const ping = await execute([...npx, 'warrenctl', '--data', 'data', 'ping'], { cwd });
  expect(ping).toMatchObject({ status: 0, stdout: expect.stringContaining('succeeded') });
  expect(builtAt()).toBe(before);
  expect(await broker.stop()).toBe(0);
});

test('a fresh clone installs globally, as the README says', { timeout: 600_000 }, async () => {
  const prefix = scratchDirectory();
  const flags = ['--prefix', prefix, '--prefer-offline', '--no-audit'];
  const install = ['npm', 'install', '--global', '--install-links', '.', ...flags];
  const { status, stderr } = await execute(install, { cwd: freshClone() });
  expect(status, stderr).toBe(0);
  const check = await execute([
    join(prefix, 'bin/warren'),
    'check',
    '--data',
    join(prefix, 'data'),
  ]);
  expect(check).toMatchObject({ status: 0, stdout: expect.stringContaining('storage-log') });
});
