import type { Priorities } from '../features/priority.js';
import type { Entry } from './entry.js';
import { Lane } from './lane.js';
import type { Memory } from './memory.js';
import type { Selection } from './selection.js';
import type { Store } from './store.js';
import type { Sweep } from './sweep.js';

/** The ready messages of a queue, in one lane for each priority that has been used. */
export class Backlog {
  length = 0;
  bytes = 0;
  private readonly lanes: (Lane | undefined)[] = [];

  constructor(
    private readonly store: Store,
    private readonly memory: Memory,
    readonly priorities: Priorities | undefined,
  ) {}

  /** The lane whose turn it is. The backlog must not be empty. */
  get front(): Lane {
    return this.lanes[this.priorities ? this.priorities.next(this.lanes) : 0]!;
  }

  /** `busy` says that the queue is being consumed, so that the entry is likely to leave soon. */
  push(entry: Entry, busy: boolean): void {
    this.store.push(this.enter(entry), entry, busy);
  }

  putBack(entry: Entry): void {
    this.store.putBack(this.enter(entry), entry);
  }

  peek(): Entry | undefined {
    return this.length > 0 ? this.front.peek() : undefined;
  }

  /** The backlog must not be empty. */
  shift(): Entry {
    const entry = this.front.shift();
    this.priorities?.served?.(entry.level);
    this.leave(entry);
    return entry;
  }

  sweep(sweep: Sweep): void {
    for (const lane of this.lanes) lane?.sweep(sweep);
    this.recount();
  }

  show(selection: Selection): void {
    for (const lane of this.lanes) lane?.show(selection);
  }

  extract(selection: Selection, taken: Entry[]): void {
    for (const lane of this.lanes) lane?.extract(selection, taken);
    this.recount();
  }

  /** Empties the backlog, and returns the lanes that its entries are in. */
  clear(): Lane[] {
    const occupied = this.lanes.filter((lane): lane is Lane => !!lane?.length);
    for (const lane of occupied) this.lanes[lane.level] = undefined;
    this.length = this.bytes = 0;
    return occupied;
  }

  private recount(): void {
    this.length = this.lanes.reduce((sum, lane) => sum + (lane?.length ?? 0), 0);
    this.bytes = this.lanes.reduce((sum, lane) => sum + (lane?.bytes ?? 0), 0);
  }

  private enter({ level, size }: Entry): Lane {
    this.length++;
    this.bytes += size;
    this.lanes[level] ??= new Lane(this.memory, level);
    return this.lanes[level];
  }

  private leave({ size }: Entry): void {
    this.length--;
    this.bytes -= size;
  }
}
