import { readFileSync, statSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { connect, openChannel, put, scratchDirectory } from '../support/broker.js';
import { bin, launch, root, startProcess } from '../support/process.js';

async function startNode() {
  const broker = await startProcess();
  const cwd = scratchDirectory();
  async function piped(input, ...words) {
    const running = launch([...bin('warrenctl'), '--data', broker.data, ...words], { cwd });
    running.child.stdin.end(input);
    const status = await running.exited;
    return { status, stdout: running.stdout, stderr: running.stderr };
  }
  return { broker, cwd, piped, ctl: (...words) => piped('', ...words) };
}

test('a listing reads as that of rabbitmqctl, and a name cannot break its line', async () => {
  const { broker, ctl } = await startNode();
  const ch = await openChannel(broker);
  await ch.assertQueue('jobs', { maxLength: 7 });
  await ch.assertQueue('a\tb');
  await put(ch, 'jobs', 'ab');
  const rows = 'jobs\t2\na\\u0009b\t0\n';
  const banner = 'Timeout: 60.0 seconds ...\nListing queues for vhost / ...\n';
  expect((await ctl('list_queues')).stdout).toBe(`${banner}name\tmessages\n${rows}`);
  expect((await ctl('-q', 'list_queues')).stdout).toBe(`name\tmessages\n${rows}`);
  expect((await ctl('-p', '/', 'list_queues', '-s', '-t', '5')).stdout).toBe(rows);
  expect((await ctl('list_queues', 'arguments', '-s')).stdout).toMatch(
    '[{"x-max-length",7},{"x-queue-type","classic"}]\n',
  );
  const json = JSON.parse((await ctl('list_queues', '--formatter', 'json')).stdout);
  expect(json).toContainEqual({ name: 'jobs', messages: 2 });
});

test('failures end with the statuses of rabbitmqctl', async () => {
  const { ctl } = await startNode();
  const cases = [
    [64, 'list_queues', 'colour'],
    [64, 'delete_queue', 'none'],
    [65, 'delete_vhost', 'none'],
    [67, 'set_permissions', 'nobody', '', '', ''],
    [69, 'set_policy', 'p', '', '{"colour":1}'],
    [69, 'clear_policy', 'none'],
    [70, 'add_user', 'guest', 'again'],
  ];
  for (const [status, ...words] of cases) {
    expect(await ctl(...words)).toMatchObject({
      status,
      stderr: expect.stringMatching(/^Error: /),
    });
  }
});

test('a password can come on the standard input, or begin with a dash', async () => {
  const { ctl, piped } = await startNode();
  expect((await piped('-p secret\n', 'add_user', 'ann')).status).toBe(0);
  expect((await ctl('authenticate_user', 'ann', '--', '-p secret')).status).toBe(0);
});

test("definitions go from the operator's file to the node, and on to another", async () => {
  const first = await startNode();
  await first.ctl('import_definitions', join(root, 'test/core/admin/definitions.json'));
  expect((await first.ctl('export_definitions', 'out.json')).status).toBe(0);
  const file = join(first.cwd, 'out.json');
  expect(statSync(file).mode & 0o077).toBe(0);

  const second = await startNode();
  expect((await second.piped(readFileSync(file), 'import_definitions')).status).toBe(0);
  await connect(second.broker, { user: 'ann', vhost: 'shop' });
  expect((await second.ctl('export_definitions', '-')).stdout).toBe(readFileSync(file, 'utf8'));
});

test('with no command it shows the help, and ends as a mistake in usage does', async () => {
  const { ctl } = await startNode();
  expect(await ctl()).toMatchObject({ status: 64, stdout: expect.stringContaining('list_queues') });
});
