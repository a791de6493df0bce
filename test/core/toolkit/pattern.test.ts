import fc from 'fast-check';
import { expect, test } from 'vitest';
import { compilePattern } from 'warrenmq';
import { fuzzing } from '../../support/fuzz.js';

const NEAR_MISS = `${'a'.repeat(254)}!`;

test.each([
  ['^orders\\.', 'orders.eu', 'my.orders.eu'],
  ['ders', 'orders', 'order'],
  ['^$', '', 'a'],
  ['^$', '', '\n'],
  ['^(?!amq\\.).*', 'jobs', 'amq.gen'],
  ['(?<!tmp|\\.x)$', 'a.y', 'a.x'],
  ['^(?!payroll\\z)', 'payrollz', 'payroll'],
  ['\\Aa(?!b)', 'a', 'Aa'],
  ['(?!b)a\\Z', 'a\n', 'aZ'],
  ['^a$', 'a\n', 'a\n\n'],
  ['^a\\z', 'a', 'a\n'],
  ['(?m)^b$', 'a\nb\nc', 'a\rb'],
  ['^a.b', 'a\rb', 'a\nb'],
  ['(?s)^a.b', 'a\nb', 'ab'],
  ['\\bcat\\B', 'a cats', 'a cat'],
  ['^a\\hb', 'a\tb', 'ahb'],
  ['^\\H\\v\\N', 'a\nb', 'avN'],
  ['^\\Qa.(\\E+$', 'a.((', 'ab('],
  ['^[\\Qa-c]\\E]$', '-', 'b'],
  ['^\\Q.*', '.*', 'a'],
  ['^(?![[:upper:]])', 'mine', 'Reserved'],
  ['^[[:^digit:]_]+$', 'a_', 'a1'],
  ['(?i)^[[:upper:]]+$', 'Ab', 'a1'],
  ['^[]a]$', ']', 'b'],
  ['^[\\d-z]$', '-', 'y'],
  ['^(?>a|ab)c', 'ac', 'abc'],
  ['^(?>(?:|a)*)b', 'b', 'ab'],
  ['^a*+[ab]', 'aab', 'aa'],
  ['^(?U)(?>a+)a', 'aa', 'a'],
  ['^a(?i)b|c', 'C', 'Ab'],
  ['^(a(?i)b)c', 'aBc', 'aBC'],
  ['^(?i:a(?-i)b)', 'Ab', 'AB'],
  ['(?x) ^ a \\  [ ] b + $ # note', 'a  bb', 'ab'],
  ['^a(?#note)+$', 'aa', 'a#'],
  ['^a{,2}$', 'a{,2}', 'aa'],
  ['^\\x41\\x{42}\\cI\\e', 'AB\t\x1b', 'AB\te'],
  ['^(\\w+)\\.\\1$', 'eu.eu', 'eu.us'],
  ['^(?:(?<first>a)|b)\\k<first>$', 'aa', 'b'],
  ['^\\p{Lu}\\PL', 'A1', 'a1'],
  // RabbitMQ matches the bytes of UTF-8, and classes them as Latin-1.
  ['^..$', 'é', 'éé'],
  ['(?i)^é', 'é', 'É'],
  ['^\\w\\W$', 'é', 'ab'],
])('%s matches %j and not %j', async (source, hit, miss) => {
  const matches = await compilePattern(source);
  expect([matches(hit), matches(miss)]).toEqual([true, false]);
});

test.each([
  ['^(a+)+$', false],
  ['^(.*a){30}$', false],
  ['^(?!b)(a|a)*$', false],
  ['^(?!(a+)+$)', true],
  ['^(?>(a+)+b|a+)!', true],
])('%s comes to a verdict on a near miss', async (source, verdict) => {
  expect((await compilePattern(source))(NEAR_MISS)).toBe(verdict);
});

test('a back-reference that runs away gives up, and still serves other texts', async () => {
  const matches = await compilePattern('^(a+)+\\1$');
  expect(() => matches(NEAR_MISS)).toThrow('too many steps');
  expect(matches('aaa')).toBe(true);
});

test.each([
  ...['a\\Kb', '\\R', '\\X', '\\u0041', '\\x{100}', '\\p{Greek}', '\\g1', '\\12', '[\\z]'].map(
    (source) => [source, 'is not supported'],
  ),
  ...['(?R)', '(a)(?1)', '(a)?(?(1)b)', '(?|a)', '(*UTF8)a', '(?J)a'].map((source) => [
    source,
    'is not supported',
  ]),
  ['(', "')' is missing"],
  ['a)', 'closes no group'],
  ['[^]', "']' is missing"],
  ['*', 'nothing to repeat'],
  ['a\\', 'ends with'],
  ['[z-a]', 'range'],
  ['a{2,1}', 'out of order'],
  ['[:alpha:]', 'must be inside []'],
  ['[[:letter:]]', 'not a POSIX class'],
  ['(?<=a+)b', 'fixed length'],
  ['\\1(a)', 'must come after'],
  ['(((){999}){999}){999}', 'repeats too much'],
])('%s is refused', async (source, reason) => {
  await expect(compilePattern(source)).rejects.toMatchObject({
    code: 'precondition-failed',
    message: expect.stringContaining(reason),
  });
});

test('a pattern that is too long or too deep is refused', async () => {
  await expect(compilePattern('a'.repeat(32_769))).rejects.toThrow('over the limit of 32768');
  await expect(compilePattern('('.repeat(30_000))).rejects.toThrow('nested too deeply');
});

const textOf = (pieces: readonly string[], maxLength: number): fc.Arbitrary<string> =>
  fc.array(fc.constantFrom(...pieces), { maxLength }).map((parts) => parts.join(''));
const SYNTAX = [...'\\QE()[]{}?*+|^$.#-:<>=! \n1aié', '(?', '\\Q', '\\E', '[:'];

/** The same pattern in PCRE's syntax and in JavaScript's. */
type Twins = readonly [pcre: string, javascript: string];
const { twins } = fc.letrec<{ twins: Twins }>((tie) => ({
  twins: fc.oneof(
    { maxDepth: 4, depthSize: 'xlarge' },
    fc.constantFrom<Twins>(
      ['a', 'a'],
      ['b', 'b'],
      ['.', '[^\\n]'],
      ['\\A', '^'],
      ['\\z', '$'],
      ['$', '(?=\\n?$)'],
      ['\\b', '\\b'],
      ['\\h', '[ \\t]'],
      ['[[:upper:]]', '[A-Z]'],
      ['(?i:a)', '[aA]'],
      ['\\Q.\\E(?#dot)', '\\.'],
      ['a++', 'a+(?!a)'],
      ['(?>a|ab)', 'a'],
    ),
    fc
      .tuple(tie('twins'), tie('twins'), fc.constantFrom('', '', '|'))
      .map(([left, right, join]): Twins => [left[0] + join + right[0], left[1] + join + right[1]]),
    fc
      .tuple(tie('twins'), fc.constantFrom('(%)*', '(%)+?', '(%)?', '(%){1,2}', '(?=%)', '(?!%)'))
      .map(([[pcre, js], form]): Twins => [form.split('%').join(pcre), form.split('%').join(js)]),
  ),
}));

test('a pattern means what its translation into JavaScript means', async () => {
  const texts = fc.array(textOf([...'aabA. \n'], 6), { minLength: 10 });
  await fc.assert(
    fc.asyncProperty(twins, texts, async ([pcre, javascript], some) => {
      const expected = new RegExp(javascript);
      expect(some.map(await compilePattern(pcre))).toEqual(some.map((text) => expected.test(text)));
    }),
    fuzzing.runs(500),
  );
});

test('any text is either a pattern or refused with a reason', async () => {
  await fc.assert(
    fc.asyncProperty(textOf(SYNTAX, 10), async (source) => {
      const outcome = await compilePattern(source).then(
        (matches) => matches('a1 é'),
        (error) => error.code,
      );
      expect([true, false, 'precondition-failed']).toContain(outcome);
    }),
    fuzzing.runs(1000),
  );
});

test('the value of a variable matches only itself, wherever it stands', async () => {
  const places = fc.constantFrom('^{user}\\z', '(?x)^ {user} \\z', '^\\Q{user}\\E\\z');
  await fc.assert(
    fc.asyncProperty(places, textOf(SYNTAX, 6), textOf(SYNTAX, 2), async (source, user, other) => {
      const matches = await compilePattern(source, { user });
      expect([matches(user), matches(other)]).toEqual([true, other === user]);
    }),
    fuzzing.runs(300),
  );
});
