import { join } from 'node:path';
import { expect, test } from 'vitest';
import { drain, publish, put } from '../../support/broker.js';
import { writeFiles } from '../../support/plugins.js';
import { loggedIn } from './operator.js';

const numbered = (length) => Array.from({ length }, (_, index) => `order-${1000 + index}`);

test('a queue is paged through and filtered, and chosen messages are moved and deleted', async () => {
  const { ch, page, act, dialog, follow, press, row, sees } = await loggedIn();
  const bodies = numbered(30);
  for (const name of ['orders', 'parked']) await ch.assertQueue(name);
  await put(ch, 'orders', bodies.slice(0, 28));
  await put(ch, 'orders', bodies.slice(28), { headers: { tenant: 7 } });
  await page.goto('/#/queues/%2F/orders');
  await follow('Browse');

  await row('order-1001').getByRole('checkbox').check();
  await press('Next');
  await row('order-1026').getByRole('checkbox').check();
  await act('Move', { 'To queue': 'parked' });
  await sees('Moved 2 messages to parked');
  expect(await drain(ch, 'parked')).toEqual(['order-1001', 'order-1026']);

  await page.getByLabel('Header, as name=value').fill('tenant=7');
  await sees('Every ready message with the header tenant=7');
  await press('Open', row('order-1029'));
  await sees('headers.tenant', dialog);
  await press('Close');
  await act('Delete all');
  await sees('No ready message has the header tenant=7.');

  expect((await ch.get('orders', { noAck: true })).fields.redelivered).toBe(false);
  expect(await drain(ch, 'orders')).toEqual([...bodies.slice(2, 26), 'order-1027']);
});

test('dead letters show where they died, and are replayed', async () => {
  const { ch, page, act, dialog, press, row, sees } = await loggedIn();
  await ch.assertQueue('dead');
  await ch.assertQueue('jobs', { deadLetterExchange: '', deadLetterRoutingKey: 'dead' });
  await put(ch, 'jobs', ['poison']);
  ch.reject(await ch.get('jobs'), false);
  await expect.poll(async () => (await ch.checkQueue('dead')).messageCount).toBe(1);
  await put(ch, 'dead', ['stray']);
  await page.goto('/#/queues/%2F/dead/messages');

  await row('rejected in jobs').getByRole('checkbox').check();
  await act('Replay');
  expect(await drain(ch, 'jobs')).toEqual(['poison']);

  await press('Replay all');
  await press('Replay', dialog);
  await sees('x-death', dialog);
});

/** A type of queue that confirms nothing until any queue called `go` is declared. */
const gated = `export default { name: 'gated', setup(ctx) {
  let open;
  const gate = new Promise((resolve) => { open = resolve; });
  ctx.on('topology', ({ subject }) => { if (subject.name === 'go') open(); });
  ctx.queueType('gated', { open: () => ({
    enqueue(_, receipt) { receipt.hold(); gate.then(() => receipt.release()); },
    stats: async () => ({ ready: 0, readyBytes: 0, unacked: 0, consumers: 0 }),
    close() {},
  }) });
} };`;

test('a long job shows its progress, outlasts the page, and refreshes the list at its end', async () => {
  const plugin = join(writeFiles({ 'gated.mjs': gated }), 'gated.mjs');
  const { ch, page, act, row, sees } = await loggedIn({ [plugin]: {} });
  await ch.assertQueue('orders');
  await ch.assertQueue('slow', { arguments: { 'x-queue-type': 'gated' } });
  await put(ch, 'orders', numbered(3000));
  await page.goto('/#/queues/%2F/orders/messages');

  await act('Move all', { 'To queue': 'slow' });
  await page.reload();
  await row('0 of 3,000').getByRole('progressbar').waitFor();
  await ch.assertQueue('go');
  await sees('Moved 3,000 messages to slow');
  await sees('No message is ready.');
});

test('an unroutable key leads to its explanation, and a mended one to its queue', async () => {
  const { ch, page, follow, fill, row, sees } = await loggedIn();
  await ch.assertQueue('mail');
  await ch.bindExchange('amq.match', 'amq.topic', 'order.*');
  await ch.bindQueue('mail', 'amq.match', '', { via: 'email' });
  await publish(ch, 'amq.topic', 'orders.paid', 'lost');
  await follow('Explain a route');
  await follow('orders.paid');
  await sees('It would reach no queue.');
  await sees('no match', row('order.*'));

  await fill({ 'Routing key': 'order.paid' }, page);
  await page.keyboard.press('Enter');
  await sees('no match', page.getByRole('region', { name: 'Exchange amq.match' }));

  await page.getByRole('button', { name: '+ Add' }).click();
  await fill({ Key: 'via', 'Value of via': 'email' }, page);
  await page.getByLabel('Value of via').press('Enter');
  await sees('It would reach 1 queue.');
  await sees('no consumer', page.getByRole('region', { name: 'Verdict' }));
  expect(await drain(ch, 'mail')).toEqual([]);
});
