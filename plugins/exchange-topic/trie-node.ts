import { HashTable, hashText } from 'warrenmq';
import type { KeyReader } from './key-reader.js';

/** What a trie holds, such as a binding. `key` is its pattern. */
export interface Patterned {
  readonly key: string;
}

/**
 * A value whose pattern is simple, and shares no further word with another, stands in place of the
 * nodes for the rest of that pattern. Most values are such leaves, and so cost no node at all.
 */
type Child<Value extends Patterned> = TrieNode<Value> | Value;

/** One word of the patterns that begin alike. */
export class TrieNode<Value extends Patterned> {
  star: Child<Value> | undefined = undefined;
  hash: Child<Value> | undefined = undefined;
  /** The values whose patterns end here. Most patterns have one, and then need no set. */
  value: Value | undefined = undefined;
  others: Set<Value> | undefined = undefined;
  /** The next child of its parent whose word has the same digest. A leaf is never in such a chain. */
  colliding: TrieNode<Value> | undefined = undefined;
  /** Of a `#`: the last match that reached it, and the offset of the first word that it has led to. */
  lastMatch = 0;
  reachedAt = 0;
  /** Most nodes have at most one child with a plain word, and then need no table. */
  private onlyChild: Child<Value> | undefined = undefined;
  private onlyDigest = -1;
  private byDigest: HashTable<Child<Value>> | undefined = undefined;

  constructor(
    readonly word: string,
    /** Where the next word starts in the simple patterns that pass through this node. */
    readonly offset: number,
  ) {}

  get hasChildren(): boolean {
    return (this.onlyChild ?? this.byDigest ?? this.star ?? this.hash) !== undefined;
  }

  get empty(): boolean {
    return !this.hasChildren && this.value === undefined && !this.others?.size;
  }

  /** The child that may have a word of a key, or the first of a chain of such. */
  candidate(key: KeyReader, data: Buffer, word: number): Child<Value> | undefined {
    return this.byDigest === undefined ? this.onlyChild : this.plain(key.digest(data, word));
  }

  /** What is in the place for a word. If digests collide, its own word is another. */
  get(word: string): Child<Value> | undefined {
    if (word === '*') return this.star;
    return word === '#' ? this.hash : this.plain(hashText(word));
  }

  set(word: string, child: Child<Value> | undefined): void {
    if (word === '*') this.star = child;
    else if (word === '#') this.hash = child;
    else this.setPlain(hashText(word), child);
  }

  /** The child node for a word. It is made if there is none, and then takes in a leaf in its place. */
  expand(word: string): TrieNode<Value> {
    const present = this.get(word);
    const first = present && (present instanceof TrieNode ? present : this.expandLeaf(present));
    let child = first?.sibling(word);
    if (child) return child;
    child = new TrieNode<Value>(word, this.offset + word.length + 1);
    child.colliding = first;
    this.set(word, child);
    return child;
  }

  /** This node or a colliding one, whichever has the word. */
  sibling(word: string): TrieNode<Value> | undefined {
    let node: TrieNode<Value> | undefined = this;
    while (node && node.word !== word) node = node.colliding;
    return node;
  }

  deleteChild(child: TrieNode<Value>): void {
    let before = this.get(child.word) as TrieNode<Value>;
    if (before === child) this.set(child.word, child.colliding);
    else {
      while (before.colliding !== child) before = before.colliding!;
      before.colliding = child.colliding;
    }
  }

  private plain(digest: number): Child<Value> | undefined {
    return digest === this.onlyDigest ? this.onlyChild : this.byDigest?.get(digest);
  }

  private expandLeaf(leaf: Value): TrieNode<Value> {
    const [word = '', next] = leaf.key.slice(this.offset).split('.', 2);
    const child = new TrieNode<Value>(word, this.offset + word.length + 1);
    if (next === undefined) child.value = leaf;
    else child.set(next, leaf);
    this.set(word, child);
    return child;
  }

  private setPlain(digest: number, child: Child<Value> | undefined): void {
    if (digest === this.onlyDigest || (!this.onlyChild && !this.byDigest)) {
      this.onlyChild = child;
      this.onlyDigest = child ? digest : -1;
      return;
    }
    const table = this.byDigest ?? new HashTable<Child<Value>>();
    const replaced = table.get(digest);
    if (replaced) table.delete(digest, replaced);
    if (child) table.add(digest, child);
    this.byDigest = table.size > 0 ? table : undefined;
  }
}
