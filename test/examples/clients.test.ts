import { expect, test } from 'vitest';
import { startBroker } from '../support/broker.js';
import { execute, root } from '../support/process.js';

async function linesOf(example) {
  const { url } = await startBroker();
  const argv = [process.execPath, '--import', 'tsx', `examples/clients/${example}.ts`];
  const { status, stdout, stderr } = await execute(argv, { cwd: root, env: { AMQP_URL: url } });
  expect({ status, stderr }).toEqual({ status: 0, stderr: '' });
  return stdout.trim().split('\n');
}

test.each([
  ['publish-subscribe', ['archive got the news', 'mailer got the news']],
  ['routing', ['journal got backup done', 'pager got disk failed']],
  [
    'topics',
    [
      'europe got order.eu.paid',
      'europe got refund.eu.sent',
      'orders got order.eu.paid',
      'orders got order.us.paid',
    ],
  ],
  ['headers', ['all got an invoice', 'any got a manual', 'any got an invoice']],
  ['rpc', ['12 squared is 144']],
])('the example %s prints what was delivered', async (example, expected) => {
  expect((await linesOf(example)).sort()).toEqual(expected);
});

test('the example work-queue does each task once', async () => {
  const tasks = (await linesOf('work-queue')).map((line) => line.replace(/^worker \d did /, ''));
  expect(tasks.sort()).toEqual(['crop', 'resize', 'rotate', 'sharpen']);
});
