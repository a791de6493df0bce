import { expect, test } from 'vitest';
import { settle } from '../../../core/cli/settings.js';
import { folderWith, settled } from '../../support/config.js';

const read = (text) => settled({ config: folderWith({ 'warren.yaml': text })('warren.yaml') });

test.each(['\n', '\r\n', '\r'])('lines may end in %j, after a byte order mark', async (end) => {
  const lines = ['\ufeff# A shop', 'node: shop', '', 'log:', '  level: warn'];
  expect(await read(lines.join(end))).toMatchObject({ node: 'shop', log: { level: 'warn' } });
});

test.each(['*hunter2', '>hunter2', '"hunter2', 'hunter2: x', '@hunter2'])(
  'a password that YAML cannot read, such as %s, is not repeated',
  async (password) => {
    const { message } = await read(`node: a\npassword: ${password}\n`).catch((error) => error);
    expect(message).toMatch(/warren.yaml: not valid YAML or JSON/);
    expect(message).not.toContain('hunter2');
  },
);

test('a comment as in JavaScript is named as the cause', async () => {
  await expect(read('// A shop\n{\n"node": "shop"\n}')).rejects.toThrow(
    "only '#' starts a comment",
  );
});

test('an integer beyond 2^53 keeps its digits, and a smaller one is a number', async () => {
  const text = 'plugins:\n  shop: { id: 1541815603606036481, size: 7 }\n';
  const { plugins } = await settle({ config: folderWith({ 'warren.yaml': text })('warren.yaml') });
  expect(plugins.shop).toEqual({ id: 1_541_815_603_606_036_481n, size: 7 });
});
