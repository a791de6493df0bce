import { expect, test } from 'vitest';
import { startBroker } from '../support/broker.js';
import { execute, root } from '../support/process.js';
import { webSocketUrl } from '../support/stomp.js';

async function linesOf(example) {
  const broker = await startBroker({ plugins: { mqtt: {}, 'web-stomp': {} } });
  const env = {
    AMQP_URL: broker.url,
    MQTT_URL: `mqtt://127.0.0.1:${broker.address('mqtt').port}`,
    STOMP_URL: webSocketUrl(broker, 'web-stomp'),
  };
  const argv = [process.execPath, '--import', 'tsx', `examples/clients/${example}.ts`];
  const { status, stdout, stderr } = await execute(argv, { cwd: root, env });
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
  ['stomp', ['the reply is HELLO']],
  ['mqtt', ['example/kitchen/temperature is 21.5']],
  ['rpc', ['12 squared is 144']],
])('the example %s prints what was delivered', async (example, expected) => {
  expect((await linesOf(example)).sort()).toEqual(expected);
});

test('the example work-queue does each task once', async () => {
  const tasks = (await linesOf('work-queue')).map((line) => line.replace(/^worker \d did /, ''));
  expect(tasks.sort()).toEqual(['crop', 'resize', 'rotate', 'sharpen']);
});
