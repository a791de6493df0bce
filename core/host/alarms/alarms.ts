import type { Logger } from '../../contracts/services.js';
import type { Flow } from '../../kernel/flow.js';
import type { Config } from '../config/config.js';
import { bytesOf } from '../config/watermark.js';
import { collectGarbage, memoryHeadroom } from './memory-use.js';
import { freeSpace } from './resources.js';

type Resource = 'memory' | 'disk';

/** No resource is used up faster, in bytes a millisecond, so a distant limit is checked seldom. */
const FASTEST_USE = 1_000_000;
const SHORTEST_PAUSE = 50;
const LONGEST_PAUSE = 1000;
/** While memory is short, the time between collections as a multiple of what one takes. */
const REST_AFTER_COLLECTING = 50;

const megabytes = (bytes: number): string => `${Math.round(bytes / 1e6)} MB`;

/** Blocks publishers while the node is short of memory or of disk space. */
export class Alarms {
  /** In bytes: the most memory to use, and the least disk space to leave free. */
  readonly limits: Record<Resource, number>;
  private readonly raised = new Map<Resource, () => void>();
  private readonly directory: string | undefined;
  private collectAt = 0;
  private timer: NodeJS.Timeout | undefined;
  private stopped = false;

  constructor(
    { alarms, data }: Config,
    private readonly flow: Flow,
    private readonly log: Logger,
  ) {
    this.directory = data;
    this.limits = {
      memory: bytesOf(alarms.memoryHighWatermark),
      disk: bytesOf(alarms.diskFreeLimit),
    };
  }

  /** Raises and clears the alarms now, and from then on. */
  async check(): Promise<void> {
    const { directory, limits } = this;
    // A disk that cannot be measured raises no alarm. The storage reports it if writes fail too.
    const free = directory ? await freeSpace(directory).catch(() => Infinity) : Infinity;
    if (this.stopped) return;
    if (memoryHeadroom(limits.memory) < 0) this.collectIfDue();
    const memory = memoryHeadroom(limits.memory);
    const disk = free - limits.disk;
    this.set('memory', memory < 0, process.memoryUsage.rss, 'in use');
    this.set('disk', disk < 0, () => free, 'free');
    const pause = Math.max(Math.min(memory, disk) / FASTEST_USE, SHORTEST_PAUSE);
    clearTimeout(this.timer);
    this.timer = setTimeout(() => this.check(), Math.min(pause, LONGEST_PAUSE)).unref();
  }

  stop(): void {
    this.stopped = true;
    clearTimeout(this.timer);
  }

  private collectIfDue(): void {
    const start = performance.now();
    if (start < this.collectAt) return;
    collectGarbage();
    this.collectAt = start + (performance.now() - start) * REST_AFTER_COLLECTING;
  }

  private set(resource: Resource, short: boolean, amount: () => number, state: string): void {
    const clear = this.raised.get(resource);
    if (short === (clear !== undefined)) return;
    const facts = `${megabytes(amount())} ${state}, with a limit of ${megabytes(this.limits[resource])}`;
    if (clear) {
      this.raised.delete(resource);
      clear();
      this.log.warn(`${resource} alarm cleared: ${facts}`);
    } else {
      this.raised.set(resource, this.flow.hold(`low on ${resource}`));
      this.log.warn(`${resource} alarm raised: ${facts}; publishers are blocked until it clears`);
    }
  }
}
