import type { Clock, Logger } from '../../contracts/services.js';
import type { FlowControl } from '../../kernel/runtime/flow-control.js';
import { TimerQueue } from '../../kernel/runtime/timer-queue.js';
import { TimedJob } from '../../toolkit/timed-job.js';
import type { Config } from '../config/config.js';
import { bytesOf } from '../config/watermark.js';
import { freeSpace } from './disk-space.js';
import { collectGarbage, memoryHeadroom, residentSize } from './memory-use.js';

type Resource = 'memory' | 'disk';

/** The fastest that memory or disk is used up. The further a limit is, the less often it is checked. */
const MAX_BYTES_PER_MS = 1_000_000;
const MIN_INTERVAL_MS = 50;
const MAX_INTERVAL_MS = 1000;
/** While memory is short, the time between collections as a multiple of what one takes. */
const COLLECTION_INTERVAL_FACTOR = 50;

const megabytes = (bytes: number): string => `${Math.round(bytes / 1e6)} MB`;

/** Blocks publishers while the node is short of memory or of disk space. */
export class Alarms {
  /** In bytes: the most memory to use, and the least disk space to leave free. */
  readonly limits: Record<Resource, number>;
  private readonly raised = new Map<Resource, () => void>();
  private readonly directory: string | undefined;
  private collectAt = 0;
  /** Not the broker's clock, or a test that skips an hour would wait for thousands of checks. */
  private readonly clock: Clock;
  /** One for each resource, so that a disk which does not answer leaves the memory watched. */
  private readonly checks: Record<Resource, TimedJob>;
  private stopped = false;

  constructor(
    { alarms, data }: Config,
    private readonly flow: FlowControl,
    private readonly log: Logger,
  ) {
    this.directory = data;
    this.limits = {
      memory: bytesOf(alarms.memoryHighWatermark),
      disk: bytesOf(alarms.diskFreeLimit),
    };
    this.clock = new TimerQueue(() => performance.now(), log);
    this.checks = {
      memory: new TimedJob('the memory check', this.clock, log, () => this.checkMemory()),
      disk: new TimedJob('the disk check', this.clock, log, () => this.checkDisk()),
    };
  }

  /** Raises and clears the alarms now, and from then on. */
  async check(): Promise<void> {
    if (!this.stopped) await Promise.all([this.checks.memory.run(), this.checks.disk.run()]);
  }

  stop(): void {
    this.stopped = true;
    for (const check of Object.values(this.checks)) check.cancel();
  }

  private checkMemory(): void {
    if (memoryHeadroom(this.limits.memory) < 0) this.collectIfDue();
    const headroom = memoryHeadroom(this.limits.memory);
    this.set('memory', headroom < 0, residentSize, 'in use');
    this.schedule('memory', headroom);
  }

  /** While the disk cannot be measured, its alarm stays as it is. */
  private async checkDisk(): Promise<void> {
    if (!this.directory) return;
    const free = await freeSpace(this.directory);
    if (this.stopped) return;
    const headroom = free - this.limits.disk;
    this.set('disk', headroom < 0, () => free, 'free');
    this.schedule('disk', headroom);
  }

  private schedule(resource: Resource, headroom: number): void {
    const pause = Math.min(Math.max(headroom / MAX_BYTES_PER_MS, MIN_INTERVAL_MS), MAX_INTERVAL_MS);
    this.checks[resource].runAt(this.clock.now() + pause);
  }

  private collectIfDue(): void {
    const start = performance.now();
    if (start < this.collectAt) return;
    collectGarbage();
    this.collectAt = start + (performance.now() - start) * COLLECTION_INTERVAL_FACTOR;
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
      this.raised.set(resource, this.flow.pause({ alarm: `low on ${resource}` }));
      this.log.warn(`${resource} alarm raised: ${facts}; publishers are blocked until it clears`);
    }
  }
}
