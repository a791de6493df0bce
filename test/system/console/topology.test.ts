import { once } from 'node:events';
import { expect, test } from 'vitest';
import { collect, drain, publish, put } from '../../support/broker.js';
import { loggedIn } from './operator.js';

test('an operator declares, binds, publishes, gets, purges, unbinds and deletes', async () => {
  const { ch, page, act, follow, press, fill, submit, heading, sees, row } = await loggedIn();
  await follow('Queues');
  await press('New queue');
  await press('x-max-length');
  await fill({ Name: 'invoices', 'Value of x-max-length': '5' });
  await submit();
  await heading('invoices');
  await ch.assertQueue('invoices', { maxLength: 5 });

  await follow('Exchanges');
  await act('New exchange', { Name: 'orders', Type: { option: 'topic' } });
  const routes = page.getByRole('region', { name: 'Routes to' });
  await act('Add binding', { Name: 'invoices', 'Routing key': 'order.#' }, routes);
  await act('Publish', { 'Routing key': 'order.paid', Payload: 'Grüße' });

  await follow('invoices');
  await act('Get messages');
  await sees('Grüße');
  expect(await drain(ch, 'invoices')).toEqual(['Grüße']);

  await put(ch, 'invoices', 'abc');
  await act('Purge');
  expect((await ch.checkQueue('invoices')).messageCount).toBe(0);

  await act('Unbind', {}, row('order.#'));
  await publish(ch, 'orders', 'order.paid', 'unroutable');
  expect(await drain(ch, 'invoices')).toEqual([]);

  await act('Delete');
  await sees('There are no queues.');
});

test('a refusal is shown in the form, which keeps what was typed', async () => {
  const { ch, dialog, follow, press, fill, sees } = await loggedIn();
  await ch.assertQueue('jobs', { durable: false });
  await follow('Queues');
  await press('New queue');
  await fill({ Name: 'jobs' });
  await press('Declare');
  await sees("inequivalent arg 'durable'", dialog);
  expect(await dialog.getByLabel('Name').inputValue()).toBe('jobs');
});

test('names, headers and payloads are text, whatever they hold', async () => {
  const { ch, page, act, follow, heading, sees } = await loggedIn();
  const markup = '<img src=x onerror=alert(1)> a/b?c#d%2F';
  await ch.assertQueue(markup);
  await ch.bindQueue(markup, 'amq.direct', markup);
  await put(ch, markup, [`body ${markup}`], { headers: { [markup]: markup } });
  await follow('Topology');
  await page.getByRole('link', { name: `queue ${markup}` }).click();
  await heading(markup);
  await act('Get messages');
  await sees(`body ${markup}`);
  expect(await page.locator('main img').count()).toBe(0);
});

test('a consumer leads to its channel and its connection, which can be closed', async () => {
  const { ch, page, act, row, sees } = await loggedIn();
  await ch.assertQueue('jobs');
  await collect(ch, 'jobs', { consumerTag: 'worker-1' });
  await page.goto('/#/queues/%2F/jobs');
  await row('worker-1').getByRole('link', { name: '->' }).click();
  await page.getByRole('region', { name: 'Details' }).getByRole('link', { name: '->' }).click();
  await sees('amqplib');
  await Promise.all([once(ch, 'close'), act('Close')]);
  await sees('There are no connections.');
});
