// Debian's Celery and Java client, unmodified, against the built broker.
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { openChannel, publish } from '../support/broker.js';
import { bin, execute, launch, root, startProcess } from '../support/process.js';

const cwd = join(root, 'test/system/clients');
const PATIENT = { timeout: 200_000, interval: 100 };

test('a Celery worker runs tasks, chains and retries, and answers remote control', async () => {
  const broker = await startProcess();
  const options = { cwd, env: { AMQP_URL: broker.url, PYTHONDONTWRITEBYTECODE: '1' } };
  const celery = ['/usr/bin/python3', '-m', 'celery', '--app', 'tasks'];
  const worker = launch([...celery, 'worker', '--pool', 'threads', '-c', '2', '-E'], options);
  const caller = await execute(['/usr/bin/python3', 'tasks.py'], options);
  expect(caller.stderr).toBe('');
  expect(JSON.parse(caller.stdout)).toEqual({
    sum: 870,
    chain: 13,
    retries: 2,
    error: 'broken on purpose',
    held: [5],
  });
  expect(await worker.exited).toBe(0);
  const ch = await openChannel(broker);
  await expect.poll(() => ch.checkQueue('celery')).toMatchObject({ messageCount: 5 });
});

test('the Java client confirms, commits, dead-letters, calls and recovers', async () => {
  const broker = await startProcess();
  const jars = ['amqp-client', 'slf4j-api', 'slf4j-nop'].map(
    (name) => `/usr/share/java/${name}.jar`,
  );
  const flags = ['-XX:TieredStopAtLevel=1', '--class-path', jars.join(':')];
  const tour = launch(['java', ...flags, 'Tour.java', String(broker.ports.amqp)], { cwd });
  await expect.poll(() => tour.stderr || tour.stdout, PATIENT).toMatch(/waiting|error|exception/i);
  await execute([...bin('warrenctl'), '--data', broker.data, 'close_all_connections', 'test']);
  const ch = await openChannel(broker);
  const announce = async () => {
    await publish(ch, 'amq.topic', 'news.today', 'again');
    return tour.stderr || tour.stdout;
  };
  await expect.poll(announce, PATIENT).toMatch(/recovered|error|exception/i);
  expect([await tour.exited, tour.stderr]).toEqual([0, '']);
  expect(tour.stdout.trim().split('\n')).toEqual([
    'returned NO_ROUTE',
    'confirmed 1000',
    'left after the committed one 0',
    'headers intact true',
    'died 1 delivery_limit',
    'cancelled',
    'reply pong',
    'refused 406',
    'waiting',
    'recovered again',
  ]);
});
