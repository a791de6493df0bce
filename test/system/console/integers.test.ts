import { readFileSync } from 'node:fs';
import { expect, test } from 'vitest';
import { drain, publish } from '../../support/broker.js';
import { loggedIn } from './operator.js';

// As doubles, these two are the same number.
const ODD = '9007199254740993';
const EVEN = '9007199254740992';

test('an integer beyond 2^53 keeps every digit wherever it is typed or shown', async () => {
  const { ch, page, act, dialog, follow, press, fill, submit, row, sees } = await loggedIn();
  const typeId = async (within) => {
    await press('+ Add', within);
    await fill({ Key: 'id', 'Value of id': ODD, 'Type of id': { option: 'number' } }, within);
  };
  await ch.assertQueue('q');
  await page.goto('/#/queues/%2F/q');
  await press('Add binding');
  await fill({ 'From exchange': 'amq.match' });
  await typeId(dialog);
  await submit();
  await sees(`id: ${ODD}`);

  await follow('Overview');
  const [download] = await Promise.all([
    page.waitForEvent('download'),
    press('Export definitions'),
  ]);
  await ch.deleteQueue('q');
  await press('Import definitions');
  const buffer = readFileSync(await download.path());
  const file = { name: 'definitions.json', mimeType: 'application/json', buffer };
  await dialog.getByLabel('Definitions file').setInputFiles(file);
  await submit();
  for (const id of [ODD, EVEN]) {
    const options = { headers: { id: { '!': 'long', value: BigInt(id) } } };
    await publish(ch, 'amq.match', '', `routed ${id}`, options);
    await publish(ch, '', 'q', `direct ${id}`, options);
  }

  await page.goto('/#/explain?vhost=%2F&exchange=amq.match');
  await sees('It would reach no queue.');
  await typeId(page.getByRole('main'));
  await page.getByLabel('Value of id').press('Enter');
  await sees('It would reach 1 queue.');

  await page.goto('/#/queues/%2F/q');
  await press('Publish');
  await typeId(dialog);
  await submit();
  await follow('Browse');
  await press('Open', row(`routed ${ODD}`));
  await sees(`headers.id: ${ODD}`, dialog);
  await press('Close');
  await page.getByLabel('Header, as name=value').fill(`id=${ODD}`);
  await sees(`Every ready message with the header id=${ODD}`);
  await act('Delete all');
  expect(await drain(ch, 'q')).toEqual([`direct ${EVEN}`]);
});
