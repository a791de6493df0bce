import { isUtf8 } from 'node:buffer';
import { KeyReader } from './key-reader.js';
import { isSimple, wordsOf } from './pattern.js';
import { type Patterned, TrieNode } from './trie-node.js';

/** Only longer keys, such as those of `CC` or MQTT topics, are subject to `MAX_STEPS`. */
const MAX_AMQP_KEY_LENGTH = 255;
const MAX_STEPS = 1_000_000;
/** A step is a visit to a node, or the reading of this many bytes. */
const BYTES_PER_STEP = 16;

function tooCostly(length: number): Error {
  const steps = `more than the limit of ${MAX_STEPS} steps`;
  return new Error(`a key of ${length} bytes takes ${steps} to match; use fewer words`);
}

/**
 * Topic patterns, in which `*` stands for one word and `#` for any number.
 *
 * A match visits pairs of a node and a word of the key, and none of them twice. Only a `#` could
 * lead to a pair again, and it remembers the words that it has led to. So a pattern takes no more
 * visits than its words times the key's.
 */
export class TopicTrie<Value extends Patterned> {
  private readonly root = new TrieNode<Value>('', 0);
  private readonly key = new KeyReader();
  private matches = 0;
  /** Whether a pattern has had U+FFFD, which decoding puts in place of bytes that are not UTF-8. */
  private hasReplacements = false;
  /** A stack of the pairs that are yet to be visited. Recursion would overflow on a long pattern. */
  private readonly nodes: (TrieNode<Value> | undefined)[] = [];
  private readonly words: number[] = [];
  private pending = 0;

  add(value: Value): void {
    const simple = isSimple(value.key);
    this.hasReplacements ||= !simple && Buffer.from(value.key).includes('\ufffd');
    let node = this.root;
    for (const word of wordsOf(value.key)) {
      const present = node.get(word);
      if (present === value) return;
      if (simple && !present) {
        node.set(word, value);
        return;
      }
      node = node.expand(word);
    }
    if (node.value === value || node.others?.has(value)) return;
    if (node.value === undefined) node.value = value;
    else node.others = (node.others ?? new Set<Value>()).add(value);
  }

  delete(value: Value): void {
    const path = [this.root];
    let node = this.root;
    for (const word of wordsOf(value.key)) {
      const present = node.get(word);
      if (present === value) {
        node.set(word, undefined);
        break;
      }
      const child = present instanceof TrieNode ? present.sibling(word) : undefined;
      if (!child) return;
      node = child;
      path.push(node);
    }
    if (node.value === value) node.value = undefined;
    else node.others?.delete(value);
    for (let depth = path.length - 1; depth > 0 && path[depth]!.empty; depth--) {
      path[depth - 1]!.deleteChild(path[depth]!);
    }
  }

  /** Calls `found` once for each value whose pattern matches. `found` must not use the trie. */
  match(key: string, found: (value: Value) => void): void {
    const bytes = Buffer.from(key);
    this.matchBytes(bytes, 0, bytes.length, found);
  }

  /** The same for the key `data[from, to)`. */
  matchBytes(data: Buffer, from: number, to: number, found: (value: Value) => void): void {
    if (this.hasReplacements && !isUtf8(data.subarray(from, to))) {
      this.match(data.toString('utf8', from, to), found);
      return;
    }
    const { key } = this;
    key.end = to;
    key.scanned = this.pending = 0;
    this.matches++;
    let node: TrieNode<Value> | undefined = this.root;
    // An empty key has no words.
    let word = from < to ? from : to + 1;
    for (let visits = 1; node !== undefined; visits++) {
      if (to - from > MAX_AMQP_KEY_LENGTH) this.limitSteps(visits, to - from);
      node = this.visit(node, data, word, found);
      if (node !== undefined) word += node.word.length + 1;
      else if (this.pending > 0) {
        node = this.nodes[--this.pending];
        word = this.words[this.pending]!;
        this.nodes[this.pending] = undefined;
      }
    }
  }

  /** Returns the child node that has the key's word, if any. Those of wildcards go on the stack. */
  private visit(
    node: TrieNode<Value>,
    data: Buffer,
    word: number,
    found: (value: Value) => void,
  ): TrieNode<Value> | undefined {
    const { key } = this;
    const { hash, star, offset } = node;
    if (hash !== undefined) {
      if (hash instanceof TrieNode) this.reachHash(hash, data, word);
      else found(hash);
    }
    if (word > key.end) {
      if (node.value !== undefined) found(node.value);
      if (node.others !== undefined) for (const other of node.others) found(other);
      return undefined;
    }
    if (star !== undefined) {
      if (star instanceof TrieNode) this.push(star, key.skip(data, word));
      else if (key.matchesRest(data, word, star.key, offset)) found(star);
    }
    const plain = node.candidate(key, data, word);
    if (plain === undefined) return undefined;
    if (plain instanceof TrieNode) {
      let child: TrieNode<Value> | undefined = plain;
      while (child && !key.equals(data, word, child.word)) child = child.colliding;
      return child;
    }
    if (key.matchesRest(data, word, plain.key, offset)) found(plain);
    return undefined;
  }

  /** A `#` leads to each word from `first` on, and past the last. Without children, only that matters. */
  private reachHash(node: TrieNode<Value>, data: Buffer, first: number): void {
    const { key } = this;
    const pastLast = key.end + 1;
    if (node.lastMatch !== this.matches) {
      node.lastMatch = this.matches;
      node.reachedAt = pastLast;
      this.push(node, pastLast);
    }
    if (first >= node.reachedAt || !node.hasChildren) return;
    for (let word = first; word < node.reachedAt; word = key.skip(data, word))
      this.push(node, word);
    node.reachedAt = first;
  }

  private push(node: TrieNode<Value>, word: number): void {
    this.nodes[this.pending] = node;
    this.words[this.pending++] = word;
  }

  private limitSteps(visits: number, length: number): void {
    if (visits + this.pending + this.key.scanned / BYTES_PER_STEP <= MAX_STEPS) return;
    this.nodes.length = this.words.length = 0;
    throw tooCostly(length);
  }
}
