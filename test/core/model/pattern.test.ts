import { expect, onTestFinished, test, vi } from 'vitest';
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
  const now = vi.spyOn(performance, 'now').mockReturnValue(0);
  onTestFinished(() => now.mockRestore());
  expect(() => matches(NEAR_MISS)).toThrow('took more than 20 ms to match');
  expect(() => matches(NEAR_MISS), 'and sooner in a burst').toThrow('more than 2 ms');
  now.mockReturnValue(1001);
  expect(matches('aaa')).toBe(true);
  expect(() => matches(NEAR_MISS)).toThrow('more than 20 ms');
});

test.each([
  ['is too long', 'a'.repeat(32_769), 'over the limit of 32768'],
  ['would take seconds to compile', '(a?){999}'.repeat(3000), 'repeats too much'],
])('a pattern that %s is refused', async (_, source, reason) => {
  await expect(compilePattern(source)).rejects.toThrow(reason);
});

test('a pattern with a mistake is refused', async () => {
  await expect(compilePattern('(')).rejects.toMatchObject({ code: 'precondition-failed' });
});
