import { Heap } from 'warrenmq';
import type { Entry } from '../backlog/entry.js';
import { Lane } from '../backlog/lane.js';
import type { QueueContext } from '../context.js';

/**
 * The entries whose keys have not been looked at, in order of arrival. Those from before a restart
 * or a change of policy stay in the lanes that they were in, which are merged as they are read.
 */
export class Intake {
  length = 0;
  bytes = 0;
  /** Only lanes that have entries. */
  private readonly lanes = new Heap<Lane>((lane) => lane.peek()!.serial);
  private readonly newcomers: Lane;

  constructor(
    private readonly context: QueueContext,
    earlier: readonly Lane[],
  ) {
    this.newcomers = new Lane(context.shared.memory, 0);
    for (const lane of earlier) if (lane.length > 0) this.lanes.push(lane);
    this.visit(() => {});
  }

  /** The lane that has the oldest entry. */
  get front(): Lane | undefined {
    return this.lanes.peek();
  }

  push(entry: Entry): void {
    const { context, newcomers } = this;
    context.store.push(newcomers, entry, context.consumers > 0);
    if (newcomers.length === 1) this.lanes.push(newcomers);
    this.length++;
    this.bytes += entry.size;
  }

  /** It must not be empty. */
  shift(): Entry {
    const lane = this.lanes.pop()!;
    const entry = lane.shift();
    if (lane.length > 0) this.lanes.push(lane);
    this.length--;
    this.bytes -= entry.size;
    return entry;
  }

  /** The visitor may take entries out. */
  visit(visitor: (lane: Lane) => void): void {
    this.length = this.bytes = 0;
    this.lanes.retain((lane) => {
      visitor(lane);
      this.length += lane.length;
      this.bytes += lane.bytes;
      return lane.length > 0;
    });
  }
}
