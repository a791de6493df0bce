import { Heap } from 'warrenmq';
import type { Entry } from '../../backlog/entry.js';
import type { EntryList } from '../../backlog/entry-list.js';
import type { MessageStore } from '../../backlog/message-store.js';
import type { FeatureHost } from '../feature-host.js';

/**
 * The entries whose keys have not been read yet, in order of arrival. Those from before a restart
 * or a change of policy stay in the lists that they were in, which are merged as they are read.
 */
export class UnsortedEntries {
  length = 0;
  bytes = 0;
  /** Only lists that have entries. */
  private readonly lists = new Heap<EntryList>((list) => list.peek()!.serial);
  private readonly arrivals: EntryList;

  constructor(
    private readonly host: Pick<FeatureHost, 'consumerCount'>,
    private readonly store: MessageStore,
    earlier: readonly EntryList[],
  ) {
    this.arrivals = store.newList();
    for (const list of earlier) if (list.length > 0) this.lists.push(list);
    // A visit counts the entries.
    this.visit(() => {});
  }

  /** The list that has the oldest entry. */
  get front(): EntryList | undefined {
    return this.lists.peek();
  }

  push(entry: Entry): void {
    const { arrivals } = this;
    this.store.push(arrivals, entry, this.host.consumerCount > 0);
    if (arrivals.length === 1) this.lists.push(arrivals);
    this.length++;
    this.bytes += entry.size;
  }

  /** It must not be empty. */
  shift(): Entry {
    const list = this.lists.pop()!;
    const entry = list.shift();
    if (list.length > 0) this.lists.push(list);
    this.length--;
    this.bytes -= entry.size;
    return entry;
  }

  /** The visitor may take entries out. */
  visit(visitor: (list: EntryList) => void): void {
    this.length = this.bytes = 0;
    this.lists.retain((list) => {
      visitor(list);
      this.length += list.length;
      this.bytes += list.bytes;
      return list.length > 0;
    });
  }
}
