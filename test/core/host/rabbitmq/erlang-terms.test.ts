import fc from 'fast-check';
import { expect, test } from 'vitest';
import { MAX_NESTING, parseTerm } from '../../../../core/host/rabbitmq/erlang-terms.js';
import { fuzzing } from '../../../support/fuzz.js';

const texts = fc.string({ unit: fc.oneof(fc.constantFrom(...'"\'\\%\n.,>é😀'), fc.string()) });
const { term } = fc.letrec((tie) => ({
  term: fc.oneof(
    { maxDepth: 4 },
    fc.record({ kind: fc.constantFrom('atom', 'string', 'binary'), text: texts }),
    fc.record({ kind: fc.constant('number'), text: fc.bigInt().map(String) }),
    fc.record({
      kind: fc.constantFrom('list', 'tuple'),
      items: fc.array(tie('term'), { maxLength: 3 }),
    }),
    fc.record({
      kind: fc.constant('map'),
      entries: fc.array(fc.tuple(tie('term'), tie('term')), { maxLength: 2 }),
    }),
  ),
}));

function written({ kind, text, items, entries }, space) {
  const join = (parts) => space + parts.join(`${space},${space}`) + space;
  const write = (inner) => written(inner, space);
  if (kind === 'map') return `#{${join(entries.map((pair) => pair.map(write).join(' => ')))}}`;
  if (items) return kind === 'list' ? `[${join(items.map(write))}]` : `{${join(items.map(write))}}`;
  const escaped = text.replace(/['"\\]/g, '\\$&');
  const forms = { number: text, atom: `'${escaped}'`, string: `"${escaped}"` };
  return forms[kind] ?? `<<"${escaped}"/utf8>>`;
}

test('a term comes back as it was written, whatever lies between its tokens', () => {
  const spaces = fc.constantFrom('', ' ', '\r\n\t', ' % "a comment]\n');
  const property = fc.property(term, spaces, (given, space) => {
    expect(parseTerm(`${written(given, space)}.${space}`, 'file')).toMatchObject(given);
  });
  fc.assert(property, fuzzing.runs(200));
});

test('any text is a term, or a mistake that names its line', () => {
  const tokens = fc.constantFrom(
    ...'[]{},."\'\\$#%\n-9aZ',
    '<<',
    '>>',
    '#{',
    '=>',
    '99#',
    '\\x{ffffff}',
    '/utf8',
  );
  const property = fc.property(fc.string({ unit: tokens, maxLength: 12 }), (text) => {
    try {
      parseTerm(text, 'file');
    } catch (error) {
      expect(error.message).toMatch(/^file, line \d+: /);
    }
  });
  fc.assert(property, fuzzing.runs(500));
});

test.each([
  ['16#ff', '255'],
  ['-2#101', '-5'],
  ['1_000', '1000'],
  ['1.5e3', '1.5e3'],
  ['$a', '97'],
  ['rabbit@host_1', 'rabbit@host_1'],
  [String.raw`"\101\x42\x{43}\n\^a" "\s"`, 'ABC\n\x01 '],
  ['<<"a", 98, $c>>', 'abc'],
  ['fun lists:sum/1', 'lists:sum/1'],
])('%s is %j', (text, expected) => {
  expect(parseTerm(`${text}.`, 'file').text).toBe(expected);
});

test.each([
  ['[a,\n]', /line 2: expected a term; look for a ',' too many/],
  ['[\n"hunter2\n].', /line 2: a quote is not closed/],
  ['[a b].', /expected ',' or '\]'/],
  ['[]', /expected '\.' after/],
  ['[]. [].', /expected nothing after/],
  ['['.repeat(MAX_NESTING + 2), /nested more than 100 deep/],
])('%j is refused with its cause', (text, reason) => {
  expect(() => parseTerm(text, 'file')).toThrow(reason);
});
