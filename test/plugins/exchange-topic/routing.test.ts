import fc from 'fast-check';
import { expect, test } from 'vitest';
import { hashText } from 'warrenmq';
import { TopicTrie } from '../../../plugins/exchange-topic/trie.js';
import { fuzzing } from '../../support/fuzz.js';
import { bindAll } from '../../support/routing.js';

test('* stands for one word, and # for any number', async () => {
  const patterns = { all: '#', one: '*', none: '', eu: 'eu.#', error: '*.*.error', mid: '#.b.#' };
  const { reached } = await bindAll('amq.topic', patterns);
  expect(await reached('')).toEqual(['all', 'none']);
  expect(await reached('eu')).toEqual(['all', 'one', 'eu']);
  expect(await reached('eu..error')).toEqual(['all', 'eu', 'error']);
  expect(await reached('b.b.b')).toEqual(['all', 'mid']);
  expect(await reached('europe.bb')).toEqual(['all']);
});

test('keys that make a backtracking matcher run for ever are routed', async () => {
  const { reached } = await bindAll('amq.topic', {
    hashes: `${'#.'.repeat(127)}x`,
    words: `${'#.a.'.repeat(63)}x`,
    stars: `${'#.*.'.repeat(63)}x`,
  });
  expect(await reached(`${'a.'.repeat(127)}y`)).toEqual([]);
  expect(await reached(`${'a.'.repeat(127)}x`)).toEqual(['hashes', 'words', 'stars']);
  expect(await reached('.'.repeat(255))).toEqual([]);
});

function matching(trie, key) {
  const found = [];
  trie.match(key, (value) => found.push(value));
  return found;
}

test('a key of any length is matched, unless it is longer than 255 and takes a million steps', () => {
  const trie = new TopicTrie();
  const tags = Array.from({ length: 2000 }, (_, number) => `t${number}`);
  for (const tag of tags) trie.add({ key: `#.${tag}.#.end` });
  expect(() => matching(trie, tags.join('.'))).toThrow('limit of 1000000 steps');
  expect(matching(trie, `${'a.'.repeat(30_000)}t7.end`)).toEqual([{ key: '#.t7.#.end' }]);
});

test('the steps of a key include the reading of its long words', () => {
  const trie = new TopicTrie();
  for (let bits = 0; bits < 512; bits++) {
    const start = bits.toString(2).padStart(9, '0').replaceAll('0', '*.').replaceAll('1', 'a.');
    trie.add({ key: `${start}*` });
  }
  expect(matching(trie, `${'a.'.repeat(9)}${'x'.repeat(600)}`)).toHaveLength(512);
  expect(() => matching(trie, `${'a.'.repeat(9)}${'x'.repeat(60_000)}`)).toThrow('1000000 steps');
});

test('a pattern may have more words than the stack has frames', () => {
  const trie = new TopicTrie();
  const deep = { key: `${'*.'.repeat(30_000)}#.end` };
  trie.add(deep);
  expect(matching(trie, `${'a.'.repeat(30_000)}end`)).toEqual([deep]);
});

test('bytes that are not UTF-8 match a pattern that was made of the same bytes', () => {
  const trie = new TopicTrie();
  const key = Buffer.from('eu.caf\xe9', 'latin1');
  trie.add({ key: key.toString() });
  trie.add({ key: 'eu.café' });
  const found = [];
  trie.matchBytes(key, 0, key.length, (value) => found.push(value));
  expect(found).toEqual([{ key: key.toString() }]);
});

test('words whose digests collide are told apart, and can be deleted in any order', () => {
  const seen = new Map();
  let pair;
  for (let number = 0; !pair; number++) {
    const word = `w${number}`;
    const digest = hashText(word);
    if (seen.has(digest)) pair = [{ key: seen.get(digest) }, { key: word }];
    seen.set(digest, word);
  }
  for (const [deleted, kept] of [pair, pair.toReversed()]) {
    const trie = new TopicTrie();
    const matches = () => pair.map(({ key }) => matching(trie, key));
    trie.add(pair[0]);
    expect(matches()).toEqual([[pair[0]], []]);
    trie.add(pair[1]);
    expect(matches()).toEqual([[pair[0]], [pair[1]]]);
    trie.delete(deleted);
    expect(matches().flat()).toEqual([kept]);
  }
});

const split = (text) => (text === '' ? [] : text.split('.'));

/** The definition, written without a thought for speed. */
function fits([head, ...tail], words) {
  if (head === undefined) return words.length === 0;
  if (head === '#' && fits(tail, words)) return true;
  if (words.length === 0) return false;
  if (head === '#') return fits([head, ...tail], words.slice(1));
  return (head === '*' || head === words[0]) && fits(tail, words.slice(1));
}

const dotted = (...words) =>
  fc.array(fc.constantFrom(...words), { maxLength: 5 }).map((chosen) => chosen.join('.'));

test('the trie matches as the definition does, while patterns come and go', () => {
  const pattern = fc.oneof(
    dotted('a', 'b', '*', '#', '#', '', 'a*', 'a#', 'é'),
    dotted('a', 'a', 'ab', '*', ''),
    dotted('a', 'ab', '*').map((start) => `${start}.#`),
  );
  const keys = fc.array(dotted('a', 'a', 'b', '', '*', '#', 'ab', 'a#', 'é'), { minLength: 8 });
  function holds(patterns, keys, toggles) {
    const trie = new TopicTrie();
    const values = patterns.map((key, index) => ({ key, index }));
    const bound = new Set();
    const indexes = (found) => found.map(({ index }) => index).sort();
    for (const toggle of [...values.keys(), ...toggles]) {
      const value = values[toggle % values.length];
      if (bound.delete(value)) trie.delete(value);
      else {
        bound.add(value);
        trie.add(value);
      }
      const fitting = (key) => [...bound].filter((one) => fits(split(one.key), split(key)));
      const found = keys.map((key) => indexes(matching(trie, key)));
      expect(found).toEqual(keys.map((key) => indexes(fitting(key))));
    }
  }
  const patterns = fc.array(pattern, { minLength: 1 });
  fc.assert(fc.property(patterns, keys, fc.array(fc.nat()), holds), fuzzing.runs(300));
});
