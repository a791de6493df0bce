import type { Lane } from '../backlog/lane.js';
import type { Settings } from '../settings.js';

type Lanes = readonly (Lane | undefined)[];

/** Sorts messages into lanes by their priority, and says whose turn it is. */
export interface Priorities {
  levelOf(priority: number | undefined): number;
  /** The level to take from next. At least one lane has entries. */
  next(lanes: Lanes): number;
  served?(level: number): void;
}

/** `x-max-priority`: a message waits for all that have a higher priority. */
class StrictPriorities implements Priorities {
  constructor(private readonly highest: number) {}

  levelOf(priority = 0): number {
    return Math.min(priority, this.highest);
  }

  next(lanes: Lanes): number {
    let level = lanes.length - 1;
    while (!lanes[level]?.length) level--;
    return level;
  }
}

const NORMAL = 0;
const HIGH = 1;

/** A quorum queue's two priorities: a normal message lets only two high ones pass, so none starves. */
class FairPriorities implements Priorities {
  private highInARow = 0;

  levelOf(priority = 0): number {
    return priority > 4 ? HIGH : NORMAL;
  }

  next(lanes: Lanes): number {
    const high = lanes[HIGH];
    const normal = lanes[NORMAL];
    if (!high?.length) return NORMAL;
    if (!normal?.length || high.hasReturned) return HIGH;
    if (normal.hasReturned) return NORMAL;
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
