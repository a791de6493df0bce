import { isUtf8 } from 'node:buffer';
import { type Patterned, TrieNode } from './trie-node.js';
import { isSimple, KeyWords, wordsOf } from './words.js';

/** Only longer keys, such as those of `CC` or MQTT topics, are subject to `MAX_VISITS`. */
const MAX_AMQP_KEY_LENGTH = 255;
const MAX_VISITS = 1_000_000;

/** The key that is being matched, in whichever trie. */
const words = new KeyWords();

function tooCostly(length: number): Error {
  const steps = `more than the limit of ${MAX_VISITS} steps`;
  return new Error(`a key of ${length} bytes takes ${steps} to match; use fewer words`);
}

/**
 * Topic patterns, in which `*` stands for one word and `#` for any number.
 *
 * A match visits pairs of a node and an index into the key's words, and none of them twice. Only a
 * `#` could lead to a pair again, and it remembers the indexes that it has led to. So no pattern
 * takes more steps than its words times the key's.
 */
export class TopicTrie<Value extends Patterned> {
  private readonly root = new TrieNode<Value>('', 0);
  private matches = 0;
  /** A stack of the pairs that are yet to be visited. Recursion would overflow on a long pattern. */
  private readonly nodes: (TrieNode<Value> | undefined)[] = [];
  private readonly indexes: number[] = [];
  private pending = 0;

  add(value: Value): void {
    const simple = isSimple(value.key);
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

  /** Calls `found` once for each value whose pattern matches. `found` must not match a key itself. */
  match(key: string, found: (value: Value) => void): void {
    const bytes = Buffer.from(key);
    this.matchBytes(bytes, 0, bytes.length, found);
  }

  /** The same for the key `data[from, to)`. Decoding a key would cost as much as matching it. */
  matchBytes(data: Buffer, from: number, to: number, found: (value: Value) => void): void {
    words.split(data, from, to);
    // Patterns have been decoded, which replaces bytes that are not UTF-8. So must such a key be.
    if (!words.ascii && !isUtf8(data.subarray(from, to))) {
      this.match(data.toString('utf8', from, to), found);
      return;
    }
    this.matches++;
    this.pending = 0;
    let node: TrieNode<Value> | undefined = this.root;
    let index = 0;
    for (let visits = 1; node !== undefined; visits++) {
      if (visits + this.pending > MAX_VISITS && to - from > MAX_AMQP_KEY_LENGTH) {
        this.nodes.length = this.indexes.length = 0;
        throw tooCostly(to - from);
      }
      node = this.visit(node, index++, data, found);
      if (node !== undefined || this.pending === 0) continue;
      node = this.nodes[--this.pending];
      index = this.indexes[this.pending]!;
      this.nodes[this.pending] = undefined;
    }
  }

  /** Returns the child node for the word at `index`, if any. Those of wildcards go on the stack. */
  private visit(
    node: TrieNode<Value>,
    index: number,
    data: Buffer,
    found: (value: Value) => void,
  ): TrieNode<Value> | undefined {
    const { hash, star, offset } = node;
    if (hash !== undefined) {
      if (hash instanceof TrieNode) this.reachHash(hash, index);
      else found(hash);
    }
    if (index === words.count) {
      if (node.value !== undefined) found(node.value);
      if (node.others !== undefined) for (const other of node.others) found(other);
      return undefined;
    }
    if (star !== undefined) {
      if (star instanceof TrieNode) this.push(star, index + 1);
      else if (words.matchRest(data, index, star.key, offset)) found(star);
    }
    const plain = node.plain(words.digests[index]!);
    if (plain === undefined) return undefined;
    if (plain instanceof TrieNode) {
      let child: TrieNode<Value> | undefined = plain;
      while (child && !words.equals(data, index, child.word, 0)) child = child.colliding;
      return child;
    }
    if (words.matchRest(data, index, plain.key, offset)) found(plain);
    return undefined;
  }

  /** A `#` leads to each index from `first` on. Without children, only the key's end matters. */
  private reachHash(node: TrieNode<Value>, first: number): void {
    const from = node.hasChildren ? first : words.count;
    if (node.lastMatch !== this.matches) {
      node.lastMatch = this.matches;
      node.reachedAt = words.count + 1;
    }
    while (node.reachedAt > from) this.push(node, --node.reachedAt);
  }

  private push(node: TrieNode<Value>, index: number): void {
    this.nodes[this.pending] = node;
    this.indexes[this.pending++] = index;
  }
}
