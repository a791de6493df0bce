import { expect, test } from 'vitest';
import { apiOf, EVERYTHING } from '../../plugins/management/client.js';
import { loggedIn } from './operator.js';

const NARROW = { configure: '^a', write: '^b', read: '^c' };

/** The page of the administrator `ada`, which stays open while the test changes things behind it. */
async function adasPage() {
  const visitor = await loggedIn();
  const api = apiOf(visitor.broker);
  await api.put('users/ada', { password: 'ada', tags: 'administrator' });
  await api.put('permissions/%2F/ada', NARROW);
  await api.put('user-limits/ada/max-channels', { value: 5 });
  await visitor.page.goto('/#/users/ada');
  await visitor.sees('^c');
  await visitor.sees(/^5$/);
  return { ...visitor, api, head: visitor.page.locator('.page-head') };
}

test('a page that was left open restores no tag, right or limit', async () => {
  const { api, head, row, press, fill, submit, refused, sees } = await adasPage();
  await press('Edit', head);
  await api.put('users/ada', { tags: 'monitoring' });
  await fill({ policymaker: true });
  await submit();
  expect((await api.get('users/ada')).tags).toEqual(['monitoring', 'policymaker']);

  await press('Set limits');
  await api.put('user-limits/ada/max-channels', { value: 1 });
  await fill({ 'max-connections': '2' });
  await submit();
  expect((await api.get('users/ada')).limits).toEqual({ 'max-channels': 1, 'max-connections': 2 });

  await press('Edit', row('^c'));
  await api.put('permissions/%2F/ada', { ...NARROW, write: '' });
  await fill({ Read: '^d' });
  await submit();
  expect(await api.get('permissions/%2F/ada')).toMatchObject({ write: '', read: '^d' });

  await press('Edit', row('^d'));
  await api.put('permissions/%2F/ada', { ...NARROW, read: '' });
  await fill({ Read: '^e' });
  await refused('Someone else has set “read”');
  await api.delete('permissions/%2F/ada');
  await refused('has been deleted');
  await press('Back');
  await sees('No access has been granted.');

  await press('Edit', head);
  await api.delete('users/ada');
  await refused('has been deleted');
  expect(await api.names('users')).toEqual(['guest']);
});

test('"Set permission" starts from the rights that exist, and replaces none unseen', async () => {
  const { api, page, act, press, fill, refused } = await adasPage();
  await act('Set permission', { Read: '^z' });
  expect(await api.get('permissions/%2F/ada')).toMatchObject({ ...NARROW, read: '^z' });

  await press('Set topic permission');
  await api.put('topic-permissions/%2F/ada', { exchange: 'amq.topic', write: 'a', read: 'b' });
  await refused('Someone else has set this topic permission');
  await press('Back');

  await page.goto('/#/vhosts/%2F');
  await page.reload();
  await act('Set permission', { User: 'ada' });
  expect(await api.get('permissions/%2F/ada')).toMatchObject({ ...NARROW, read: '^z' });
  await api.put('users/bob', { password: 'bob', tags: '' });
  await press('Set permission');
  await fill({ User: 'ada' });
  await expect.poll(() => page.getByLabel('Write').inputValue()).toBe('^b');
  await press('Back');
  await act('Set permission', { User: 'bob' });
  expect(await api.get('permissions/%2F/bob')).toMatchObject(EVERYTHING);
});

test('an open dialog undoes no change to a vhost or a policy', async () => {
  const { broker, page, follow, row, press, fill, submit, refused } = await loggedIn();
  const api = apiOf(broker);
  await api.put('policies/%2F/p', { pattern: '^a', definition: { 'max-length': 1 } });
  await page.goto('/#/vhosts/%2F');
  await page.reload();
  await press('Edit', page.locator('.page-head'));
  await api.post('vhosts/%2F/deletion/protection');
  await fill({ Description: 'main' });
  await submit();
  const vhost = await api.get('vhosts/%2F');
  expect(vhost).toMatchObject({ description: 'main', protected_from_deletion: true });

  await follow('Policies');
  await press('Edit', row('^a'));
  await api.put('policies/%2F/p', { pattern: '^a', definition: { 'max-length': 1000 } });
  await refused('Someone else has set this policy');
});

test('the only administrator cannot lock themselves out', async () => {
  const { broker, page, dialog, follow, press, fill, submit, refused } = await loggedIn();
  const api = apiOf(broker);
  await api.put('users/ada', { password_hash: '', tags: 'administrator' });
  await press('Import definitions');
  const buffer = Buffer.from(JSON.stringify({ users: [{ name: 'guest', password_hash: '' }] }));
  const file = { name: 'users.json', mimeType: 'application/json', buffer };
  await dialog.getByLabel('Definitions file').setInputFiles(file);
  await refused('lock you out');
  await press('Back');

  await follow('Users');
  await follow('guest');
  await press('Delete');
  await refused('lock you out');
  await press('Back');
  await press('Edit', page.locator('.page-head'));
  await fill({ administrator: false, management: true });
  await refused('lock you out');

  await api.put('users/ada', { password: 'ada', tags: 'administrator' });
  await submit();
  expect((await apiOf(broker, 'ada').get('users/guest')).tags).toEqual(['management']);
});
