import { expect, test } from 'vitest';
import { startBroker } from '../support/broker.js';
import { execute, root } from '../support/process.js';

async function linesOf(example) {
  const broker = await startBroker({ plugins: { management: {}, deduplication: {} } });
  const API_URL = `http://127.0.0.1:${broker.address('http').port}/api`;
  const argv = [process.execPath, '--import', 'tsx', `examples/features/${example}.ts`];
  const options = { cwd: root, env: { AMQP_URL: broker.url, API_URL } };
  const { status, stdout, stderr } = await execute(argv, options);
  expect({ status, stderr }).toEqual({ status: 0, stderr: '' });
  return stdout.trim().split('\n');
}

test.each([
  ['retry', [...[1, 2, 3].map((n) => `try ${n} of invoice failed`), 'gave up on invoice']],
  ['deduplication', ['payment 17', 'payment 18', 'payment 19']],
  ['auth-http', ['ada.inbox was declared', 'bob.inbox was refused']],
  [
    'repair',
    [
      'orders.paid would reach no queue',
      'order.paid would reach example.orders',
      'order 17 is dead',
      'order 17 is back',
    ],
  ],
])('the example %s prints what happens', async (example, expected) => {
  expect(await linesOf(example)).toEqual(expected);
});

test('the example order-by-key keeps the order of each account', async () => {
  const lines = await linesOf('order-by-key');
  for (const account of ['ada', 'bob']) {
    const steps = ['open', 'deposit', 'close'].map((step) => `${account}: ${step}`);
    expect(lines.filter((line) => line.startsWith(account))).toEqual(steps);
  }
});
