import type { Settings } from '../settings.js';
import type { EntryList } from './entry-list.js';

type Lists = readonly (EntryList | undefined)[];

/** Sorts messages into lists by their priority, and says whose turn it is. */
export interface Priorities {
  levelOf(priority: number | undefined): number;
  /** The level to take from next. At least one list has entries. */
  next(lists: Lists): number;
  served?(level: number): void;
}

/** `x-max-priority`: a message waits for all that have a higher priority. */
class StrictPriorities implements Priorities {
  constructor(private readonly highest: number) {}

  levelOf(priority = 0): number {
    return Math.min(priority, this.highest);
  }

  next(lists: Lists): number {
    let level = lists.length - 1;
    while (!lists[level]?.length) level--;
    return level;
  }
}

const NORMAL = 0;
const HIGH = 1;

/** A quorum queue's two priorities. Only two high messages in a row overtake a normal one. */
class FairPriorities implements Priorities {
  private highInARow = 0;

  levelOf(priority = 0): number {
    return priority > 4 ? HIGH : NORMAL;
  }

  next(lists: Lists): number {
    const high = lists[HIGH];
    const normal = lists[NORMAL];
    if (!high?.length) return NORMAL;
    if (!normal?.length || high.hasRequeued) return HIGH;
    if (normal.hasRequeued) return NORMAL;
    // A quorum queue stores every entry, so positions tell which came first.
    const overtakes = high.peek()!.position > normal.peek()!.position;
    return overtakes && this.highInARow >= 2 ? NORMAL : HIGH;
  }

  served(level: number): void {
    this.highInARow = level === HIGH ? this.highInARow + 1 : 0;
  }
}

export function prioritiesFor({ quorum, maxPriority }: Settings): Priorities | undefined {
  if (quorum) return new FairPriorities();
  return maxPriority > 0 ? new StrictPriorities(maxPriority) : undefined;
}
