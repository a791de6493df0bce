import fc from 'fast-check';
import { expect, test } from 'vitest';
import { matcherOf } from '../../../plugins/tracing/pattern.js';
import { fuzzing } from '../../support/fuzz.js';

function matches([first, ...rest]: string[], words: string[]): boolean {
  if (first === undefined) return words.length === 0;
  if (first !== '#') {
    return words.length > 0 && ['*', words[0]].includes(first) && matches(rest, words.slice(1));
  }
  return matches(rest, words) || (words.length > 0 && matches([first, ...rest], words.slice(1)));
}

const list = (...words: string[]) =>
  fc.array(fc.constantFrom(...words), { minLength: 1, maxLength: 6 });

test('a pattern matches the keys that trying every split would', () => {
  const property = fc.property(list('a', 'b', '', '*', '#'), list('a', 'b', ''), (pattern, key) => {
    expect(matcherOf(pattern.join('.'))(key.join('.'))).toBe(matches(pattern, key));
  });
  fc.assert(property, fuzzing.runs(2000));
});

test('a pattern of many wildcards does not stall on a long key', () => {
  expect(matcherOf(`${'#.a.'.repeat(60)}x`)('a.'.repeat(127))).toBe(false);
});
