import { Heap } from 'warrenmq';
import type { Entry } from '../backlog/entry.js';
import { Lane } from '../backlog/lane.js';
import type { QueueContext } from '../context.js';

/** The entries this close to their turn are about to go, so they are not copied for keeping. */
const SOON = 16;

/** A key that is taken. */
export interface Group {
  readonly key: string;
  readonly keys: Keys;
  /** One, unless more were out with consumers when the grouping began. */
  holders: number;
  line: Lane | undefined;
}

/**
 * The keys that are taken, each with the line of entries behind it. An entry holds its key from
 * when it is free to go until it leaves the queue, so also while it waits for a retry.
 */
export class Keys {
  /** Of the entries in the lines. */
  length = 0;
  bytes = 0;
  private readonly groups = new Map<string, Group>();
  /** The serial of the last entry that has joined a line. */
  private newest = 0;
  /** The lines by age, as they were when `newest` was `horizon`. Only a length limit asks. */
  private readonly ages = new Heap<{ line: Lane; serial: number }>(({ serial }) => serial);
  private horizon = 0;

  constructor(private readonly context: QueueContext) {}

  /** Gives the entry the key, whether or not another has it. */
  hold(entry: Entry, key: string, group = this.groups.get(key)): void {
    entry.group = group ?? this.open(key);
    entry.group.holders++;
  }

  /** Gives the entry the key and returns true, or else puts it in line. */
  request(entry: Entry, key: string): boolean {
    const group = this.groups.get(key);
    if (!group) {
      this.hold(entry, key, this.open(key));
      return true;
    }
    const { shared, store } = this.context;
    group.line ??= new Lane(shared.memory, 0);
    store.push(group.line, entry, group.line.length < SOON && this.context.consumers > 0);
    this.newest = entry.serial;
    this.length++;
    this.bytes += entry.size;
    return false;
  }

  /** Takes its key from an entry that has left, and returns the entry that has it now. */
  pass(entry: Entry): Entry | undefined {
    const { group } = entry;
    entry.group = undefined;
    if (group?.keys !== this || --group.holders > 0) return undefined;
    if (!group.line?.length) {
      this.groups.delete(group.key);
      return undefined;
    }
    const next = this.shift(group.line);
    this.hold(next, group.key, group);
    return next;
  }

  shift(line: Lane): Entry {
    const entry = line.shift();
    this.length--;
    this.bytes -= entry.size;
    return entry;
  }

  /** The line that has the oldest entry. Heads only get younger, so `ages` is mended lazily. */
  oldest(): Lane | undefined {
    const { ages } = this;
    while (this.length > 0) {
      if (ages.length === 0) {
        this.horizon = this.newest;
        this.visit((line) => ages.push({ line, serial: line.peek()!.serial }));
      }
      const { line, serial } = ages.peek()!;
      const current = line.peek()?.serial ?? Infinity;
      if (current === serial) return line;
      ages.pop();
      if (current <= this.horizon) ages.push({ line, serial: current });
    }
    return undefined;
  }

  /** Visits the lines that have entries. The visitor may take some out. */
  visit(visitor: (line: Lane) => void): void {
    this.length = this.bytes = 0;
    for (const { line } of this.groups.values()) {
      if (!line?.length) continue;
      visitor(line);
      this.length += line.length;
      this.bytes += line.bytes;
    }
  }

  private open(key: string): Group {
    const group = { key, keys: this, holders: 0, line: undefined };
    this.groups.set(key, group);
    return group;
  }
}
