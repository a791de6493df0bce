import { expect, test } from 'vitest';
import { compilePattern } from 'warrenmq';

const NEAR_MISS = `${'a'.repeat(254)}!`;

test.each([
  ['^orders\\.', 'orders.eu', 'my.orders.eu'],
  ['ders', 'orders', 'order'],
  ['^$', '', 'a'],
  ['(?i)^[[:alpha:]]+$', 'Ab', 'a1'],
  ['^(?!amq\\.).*', 'jobs', 'amq.gen'],
  ['(?i)^(?!AMQ)', 'jobs', 'amq'],
])('%s matches %j and not %j', async (source, hit, miss) => {
  const matches = await compilePattern(source);
  expect([matches(hit), matches(miss)]).toEqual([true, false]);
});

test.each(['^(a+)+$', '^(a|a)*$', '^(.*a){30}$'])('%s does not backtrack', async (source) => {
  expect((await compilePattern(source))(NEAR_MISS)).toBe(false);
});

test('a pattern that needs backtracking is cut off when it runs away', async () => {
  const matches = await compilePattern('^(?!b)(a+)+$');
  expect(() => matches(NEAR_MISS)).toThrow('took more than 40 ms to match');
  expect(matches('aaa')).toBe(true);
});

test('a pattern with a mistake is refused', async () => {
  await expect(compilePattern('(')).rejects.toMatchObject({ code: 'precondition-failed' });
});
