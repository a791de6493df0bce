import { expect, test } from 'vitest';
import { apiOf } from '../../plugins/management/client.js';
import { drain, publish, put } from '../../support/broker.js';
import { loggedIn } from './operator.js';

const CONSENT = { 'Remove these messages': true };

test('a policy needs a pattern, shows what it will drop, and drops only with consent', async () => {
  const { broker, ch, dialog, follow, press, fill, submit, refused, row, sees } = await loggedIn();
  await ch.assertQueue('orders');
  await ch.assertQueue('strict', { arguments: { 'x-overflow': 'reject-publish' } });
  await ch.assertQueue('other');
  for (const name of ['orders', 'strict', 'other']) await put(ch, name, 'abcde');
  await follow('Policies');
  await press('New policy');
  await press('max-length');
  await fill({ Name: 'short', Pattern: ' ', 'Value of max-length': '2' });
  await refused('Give a pattern');

  await fill({ Pattern: '^(orders|strict)' });
  await sees('It will reach 2 queues.', dialog);
  await sees('Drops 3 messages at once.', row('orders'));
  await sees('Refuses messages beyond 2 messages.', row('strict'));
  await refused('tick the box');

  // Consent does not cover a queue that was not shown.
  await fill(CONSENT);
  await ch.assertQueue('orders.late');
  await put(ch, 'orders.late', 'abc');
  await dialog.locator('[type=submit]').click();
  await sees('Drops 1 message at once.', row('orders.late'));
  expect(await apiOf(broker).get('policies')).toEqual([]);
  await fill(CONSENT);
  await submit();
  expect(await drain(ch, 'orders')).toEqual(['d', 'e']);
  expect(await drain(ch, 'strict')).toHaveLength(5);
  expect(await drain(ch, 'other')).toHaveLength(5);
});

test('operator policies, and a policy that takes over from a deleted one, are shown too', async () => {
  const { broker, ch, dialog, follow, press, fill, submit, refused, row, sees } = await loggedIn();
  const api = apiOf(broker);
  await api.put('policies/%2F/roomy', {
    pattern: '^q',
    priority: 1,
    definition: { 'max-length': 9 },
  });
  await api.put('policies/%2F/tight', { pattern: '^q', definition: { 'max-length': 1 } });
  await ch.assertQueue('q');
  await put(ch, 'q', 'abcd');
  await follow('Policies');
  await press('New operator policy');
  for (const key of ['max-length-bytes', 'message-ttl', 'expires']) await press(key);
  await fill({
    Name: 'cap',
    Pattern: '.*',
    'Value of max-length-bytes': '2',
    'Value of message-ttl': '60000',
    'Value of expires': '3600000',
  });
  await sees('Drops about 2 messages at once.', dialog);
  await sees('Drops each new message that waits 1 min', dialog);
  await sees('Is deleted with its messages once unused for 1 h', dialog);
  await press('Back');

  await press('Delete', row('roomy'));
  await sees('Falls to tight.', dialog);
  await sees('Drops 3 messages at once.', dialog);
  await refused('tick the box');
  await fill(CONSENT);
  await submit();
  expect(await drain(ch, 'q')).toEqual(['d']);
});

test('whatever deletes a delayed exchange says how many messages go with it', async () => {
  const { ch, page, dialog, press, sees } = await loggedIn({ 'delayed-message': {} });
  const options = { autoDelete: true, arguments: { 'x-delayed-type': 'fanout' } };
  await ch.assertExchange('later', 'x-delayed-message', options);
  await ch.assertQueue('q');
  await ch.bindQueue('q', 'later', '');
  await put(ch, 'q', 'ab');
  for (const body of 'abc') await publish(ch, 'later', '', body, { headers: { 'x-delay': 1e7 } });
  for (const [address, button, more] of [
    ['exchanges/%2F/later', 'Delete', 'Its bindings go with it'],
    ['vhosts/%2F', 'Delete', '2 queued messages will be lost.'],
    ['queues/%2F/q', 'Delete', '2 messages will be lost'],
    ['queues/%2F/q', 'Unbind', 'deleted with its last binding'],
  ]) {
    await page.goto(`/#/${address}`);
    await page.reload();
    await press(button);
    await sees('3 delayed messages will be lost.', dialog);
    await sees(more, dialog);
    await press('Back');
  }
});
