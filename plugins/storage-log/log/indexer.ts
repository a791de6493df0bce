import type { Logger } from 'warrenmq';
import { isOutOfSpace } from '../files/disk.js';
import type { Segment, Segments } from './segment.js';

const MAX_HASTE = 8;

/** Moves the tables of sealed segments from memory to their index files. */
export class Indexer {
  /** The mostly dead segments that a round has passed over, as they are likely to be gone soon. */
  private readonly passedOver = new WeakSet<Segment>();
  private lastWarning: string | undefined;

  constructor(
    private readonly segments: Segments,
    private readonly logger: Logger,
  ) {}

  /** Indexes the segments that hold a backlog. A start after a crash would have to read them. */
  indexBacklog(): Promise<void> {
    return this.index(holdsBacklog);
  }

  round(): Promise<void> {
    const { passedOver } = this;
    return this.index((segment) => {
      const due = holdsBacklog(segment) || passedOver.has(segment);
      passedOver.add(segment);
      return due;
    });
  }

  indexAll(): Promise<void> {
    return this.index(() => true);
  }

  /**
   * A wide fan-out fills a segment in fewer turns of the event loop than its index takes. So the more
   * tables wait in memory, the more of an index is written in each turn.
   */
  private get haste(): number {
    const waiting = this.segments.all.filter((one) => one.entries.inMemory && holdsBacklog(one));
    return Math.min(Math.max(waiting.length - 1, 1), MAX_HASTE);
  }

  private async index(isDue: (segment: Segment) => boolean): Promise<void> {
    for (const segment of this.segments.all.slice(0, -1)) {
      const { entries, indexFailure } = segment;
      const path = (): string => segment.folder.pathOf(segment.indexFile);
      if (indexFailure) {
        this.logger.warn(`${path()} is made again from its segment, as ${indexFailure.message}`);
        segment.indexFailure = undefined;
      }
      if (!entries.inMemory || segment.tail) continue;
      try {
        if (entries.live === 0) entries.unload();
        else if (isDue(segment)) await segment.writeIndex(this.haste);
      } catch (error) {
        // The table stays in memory, so only time and memory are lost.
        const { message } = error as Error;
        if (!isOutOfSpace(error as Error) && message !== this.lastWarning) {
          this.logger.warn(`${path()} cannot be written yet: ${message}`);
        }
        this.lastWarning = message;
        return;
      }
    }
  }
}

const holdsBacklog = ({ entries }: Segment): boolean => entries.live * 2 > entries.count;
