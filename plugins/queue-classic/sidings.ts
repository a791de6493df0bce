import type { Entry } from './backlog/entry.js';
import type { Lane } from './backlog/lane.js';
import type { Selection } from './backlog/selection.js';
import type { Sweep } from './backlog/sweep.js';
import type { Place, QueueContext, Waiting } from './context.js';
import { Retries } from './features/retry.js';
import { Groups } from './groups/groups.js';

/**
 * The backlog, together with the places where entries wait for more than a consumer: for their
 * next try, or for their key. Expiry, limits, purging and browsing see them all as one.
 */
export class Sidings implements Waiting {
  /** Restored entries that wait for a retry. None may fall due before all have been restored. */
  readonly restored: Entry[] = [];
  private readonly retries: Retries;
  private grouping: Groups | undefined;
  private places: Place[];

  constructor(private readonly context: QueueContext) {
    this.retries = new Retries(context);
    this.places = [context.backlog, this.retries];
  }

  /** Once a policy has ended the grouping, it lasts until what it held has gone on. */
  get groups(): Groups | undefined {
    if (this.context.settings.groupHeader === undefined && this.grouping?.length === 0) {
      this.grouping = undefined;
      this.places.pop();
    }
    return this.grouping;
  }

  get length(): number {
    return this.places.reduce((sum, place) => sum + place.length, 0);
  }

  get bytes(): number {
    return this.places.reduce((sum, place) => sum + place.bytes, 0);
  }

  start(): void {
    for (const entry of this.restored.splice(0)) this.retries.add(entry);
  }

  /** Takes an entry that nothing holds up, unless it is its time. */
  putBack(entry: Entry): void {
    // It may have fallen due while it waited for its key to be looked at.
    if (entry.notBefore && entry.notBefore <= this.context.shared.clock.now())
      entry.notBefore = undefined;
    if (entry.notBefore) this.retries.add(entry);
    else this.context.backlog.putBack(entry);
  }

  /** Sorts every entry anew, by the header that is in force now. */
  regroup(): void {
    this.grouping ??= new Groups(this.context, (entry) => this.putBack(entry));
    this.places = [this.context.backlog, this.retries, this.grouping];
    this.grouping.adopt(this.clear());
  }

  /** Takes the oldest, so that the entries behind a stuck key do not crowd out those of others. */
  shift(): Entry {
    const age = (place: Place): number => place.peek()?.serial ?? Infinity;
    return this.places.reduce((one, other) => (age(other) < age(one) ? other : one)).shift();
  }

  sweep(sweep: Sweep): void {
    for (const place of this.places) place.sweep(sweep);
  }

  show(selection: Selection): void {
    for (const place of this.places) place.show(selection);
  }

  extract(selection: Selection, taken: Entry[]): void {
    for (const place of this.places) place.extract(selection, taken);
  }

  clear(): Lane[] {
    return this.places.flatMap((place) => place.clear());
  }
}
