import { hashOf, WordMap } from './word-map.js';

const DOT = 0x2e;
/** Only longer keys, such as those of `CC` or MQTT topics, are subject to `MAX_VISITS`. */
const MAX_AMQP_KEY_LENGTH = 255;
const MAX_VISITS = 1_000_000;

class Node<Value> {
  words: WordMap<Node<Value>> | undefined = undefined;
  star: Node<Value> | undefined = undefined;
  hash: Node<Value> | undefined = undefined;
  /** Most patterns have one value, and then need no set. */
  value: Value | undefined = undefined;
  others: Set<Value> | undefined = undefined;
  /** The last step of a match at which it was reached. */
  step = 0;

  /** `loops` is true for the node of a `#`, which matches any number of words. */
  constructor(readonly loops: boolean) {}

  get empty(): boolean {
    return (
      this.value === undefined && !this.others?.size && !this.words && !this.star && !this.hash
    );
  }

  child(word: string): Node<Value> | undefined {
    return word === '*' ? this.star : word === '#' ? this.hash : this.words?.get(word);
  }

  setChild(word: string, child: Node<Value> | undefined): void {
    if (word === '*') this.star = child;
    else if (word === '#') this.hash = child;
    else {
      this.words ??= new WordMap();
      if (child) this.words.add(word, child);
      else this.words.delete(word);
      if (this.words.empty) this.words = undefined;
    }
  }
}

/** An empty key has no words. `#.#` matches what `#` does. */
function wordsOf(pattern: string): string[] {
  const words = pattern === '' ? [] : pattern.split('.');
  return words.filter((word, index) => word !== '#' || words[index - 1] !== '#');
}

function tooCostly({ length }: string): Error {
  const steps = `more than the limit of ${MAX_VISITS} steps`;
  return new Error(`a key of ${length} characters takes ${steps} to match; use fewer words`);
}

/**
 * Topic patterns, in which `*` stands for one word and `#` for any number. A match carries the
 * set of reachable nodes along the key, so it meets each node once for a word and never backtracks.
 */
export class TopicTrie<Value> {
  private readonly root = new Node<Value>(false);
  private step = 0;
  private current: Node<Value>[] = [];
  private next: Node<Value>[] = [];
  private reached = 0;

  add(pattern: string, value: Value): void {
    let node = this.root;
    for (const word of wordsOf(pattern)) {
      if (!node.child(word)) node.setChild(word, new Node(word === '#'));
      node = node.child(word)!;
    }
    if (node.value === value || node.others?.has(value)) return;
    if (node.value === undefined) node.value = value;
    else node.others = (node.others ?? new Set<Value>()).add(value);
  }

  delete(pattern: string, value: Value): void {
    const words = wordsOf(pattern);
    const path = [this.root];
    for (const word of words) {
      const child = path.at(-1)!.child(word);
      if (!child) return;
      path.push(child);
    }
    const node = path.at(-1)!;
    if (node.value === value) node.value = undefined;
    else node.others?.delete(value);
    while (path.length > 1 && path.pop()!.empty) {
      path.at(-1)!.setChild(words[path.length - 1]!, undefined);
    }
  }

  /** Calls `found` once for each value whose pattern matches the key. */
  match(key: string, found: (value: Value) => void): void {
    this.beginStep();
    this.reach(this.root);
    let visits = 0;
    for (let start = 0; key !== '' && start <= key.length && this.reached > 0; ) {
      let end = start;
      while (end < key.length && key.charCodeAt(end) !== DOT) end++;
      this.advance(key, start, end);
      start = end + 1;
      visits += this.reached;
      if (visits > MAX_VISITS && key.length > MAX_AMQP_KEY_LENGTH) throw tooCostly(key);
    }
    for (let index = 0; index < this.reached; index++) {
      const { value, others } = this.next[index]!;
      if (value !== undefined) found(value);
      if (others) for (const other of others) found(other);
    }
  }

  private advance(key: string, start: number, end: number): void {
    const count = this.reached;
    this.beginStep();
    // The word is hashed only if some pattern has a plain word in this place.
    let hash = -1;
    for (let index = 0; index < count; index++) {
      const node = this.current[index]!;
      if (node.loops) this.reach(node);
      this.reach(node.star);
      if (!node.words) continue;
      if (hash < 0) hash = hashOf(key, start, end);
      this.reach(node.words.find(hash, key, start, end));
    }
  }

  private beginStep(): void {
    const spare = this.current;
    this.current = this.next;
    this.next = spare;
    this.reached = 0;
    this.step++;
  }

  /** Reaching a node reaches the `#` after it too, since that may match no word at all. */
  private reach(first: Node<Value> | undefined): void {
    for (let node = first; node && node.step !== this.step; node = node.hash) {
      node.step = this.step;
      this.next[this.reached++] = node;
    }
  }
}
