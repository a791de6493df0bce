import type { Backlog, EntryCollection, Searchable } from '../backlog/backlog.js';
import type { Entry } from '../backlog/entry.js';
import type { EntryList } from '../backlog/entry-list.js';
import type { MessageStore } from '../backlog/message-store.js';
import type { Unsettled } from '../consumers/unsettled.js';
import type { SharedServices } from './feature-host.js';
import { Groups, type GroupsHost } from './groups.js';
import { Retries } from './retry.js';

/**
 * All ready entries of a queue that has retries or groups: the backlog, those that wait for their
 * next try, and those that wait for their group. Expiry, limits, purging and browsing see one set.
 */
export class ReadyMessages implements EntryCollection {
  private readonly retries: Retries;
  private grouping: Groups | undefined;
  private parts: EntryCollection[];

  constructor(
    private readonly host: GroupsHost,
    private readonly backlog: Backlog,
    private readonly unsettled: Unsettled,
    private readonly store: MessageStore,
    private readonly services: SharedServices,
  ) {
    this.retries = new Retries(host, backlog, store, services);
    this.parts = [backlog, this.retries];
  }

  /** After a policy has ended the grouping, this stays until its last entry has been released. */
  get groups(): Groups | undefined {
    if (this.host.settings.groupHeader === undefined && this.grouping?.length === 0) {
      this.grouping = undefined;
      this.parts.pop();
    }
    return this.grouping;
  }

  get length(): number {
    return this.parts.reduce((sum, part) => sum + part.length, 0);
  }

  get bytes(): number {
    return this.parts.reduce((sum, part) => sum + part.bytes, 0);
  }

  /** None falls due before `start`, when all entries have been restored. */
  restoreRetry(entry: Entry): void {
    this.retries.restore(entry);
  }

  start(): void {
    this.retries.arm();
  }

  /** Puts an entry in the backlog, or among the retries if its time has not come. */
  putBack(entry: Entry): void {
    // It may have fallen due while it waited to be sorted into its group.
    if (entry.notBefore && entry.notBefore <= this.services.clock.now()) {
      entry.notBefore = undefined;
    }
    if (entry.notBefore) this.retries.add(entry);
    else this.backlog.putBack(entry);
  }

  /** Sorts all entries into groups again, by the current group header. */
  regroup(): void {
    const { host, backlog, unsettled, store, services } = this;
    this.grouping ??= new Groups(host, backlog, unsettled, store, services, (entry) =>
      this.putBack(entry),
    );
    this.parts = [this.backlog, this.retries, this.grouping];
    this.grouping.adopt([
      ...backlog.clear(),
      ...this.retries.clearInOrder(),
      ...this.grouping.clear(),
    ]);
  }

  peek(): Entry | undefined {
    return this.partWithOldest().peek();
  }

  /** Takes the oldest, so that the entries of a stuck group do not crowd out those of others. */
  shift(): Entry {
    return this.partWithOldest().shift();
  }

  visit(visitor: (part: Searchable) => void): void {
    for (const part of this.parts) part.visit(visitor);
  }

  clear(): EntryList[] {
    return this.parts.flatMap((part) => part.clear());
  }

  private partWithOldest(): EntryCollection {
    const serial = (part: EntryCollection): number => part.peek()?.serial ?? Infinity;
    return this.parts.reduce((one, other) => (serial(other) < serial(one) ? other : one));
  }
}
