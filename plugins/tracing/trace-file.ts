import { join } from 'node:path';
import { setImmediate } from 'node:timers/promises';
import { BrokerError, type Services } from 'warrenmq';
import { TopicTrie } from '../exchange-topic/index.js';
import { keyOf, type TraceEvent } from './events.js';
import { formats, recordOf } from './formats.js';
import type { FileOptions } from './options.js';
import { RotatingFile } from './rotating-file.js';

const MAX_PENDING_BYTES = 4 * 1024 * 1024;

/** Writes the events that match a pattern. If the disk is too slow or fails, it skips events. */
export class TraceFile {
  /** The events that are missing from the file. */
  skipped = 0;
  private readonly file: RotatingFile;
  private readonly patterns = new TopicTrie<true>();
  private pending: Buffer[] = [];
  private pendingBytes = 0;
  /** How many of the skipped events are already reported in the file. */
  private reportedSkips = 0;
  private writing: Promise<void> | undefined;
  private failing = false;

  constructor(
    private readonly ctx: Pick<Services, 'log' | 'node' | 'clock'>,
    directory: string,
    readonly options: FileOptions,
  ) {
    const { name, maxFileBytes, keep, pattern } = options;
    this.file = new RotatingFile(join(directory, `${name}.log`), maxFileBytes, keep);
    this.patterns.add(pattern, true);
  }

  get path(): string {
    return this.file.path;
  }

  observe(event: TraceEvent): void {
    if (event.vhost.name !== this.options.vhost) return;
    this.patterns.match(keyOf(event), () => this.write(event));
  }

  async flushed(): Promise<void> {
    await this.writing;
  }

  private write(event: TraceEvent): void {
    const { format, maxPayloadBytes } = this.options;
    if (this.pendingBytes >= MAX_PENDING_BYTES) {
      this.skipped++;
      return;
    }
    const record = recordOf(event, this.ctx.node.name, maxPayloadBytes);
    const bytes = Buffer.from(formats[format](record));
    this.pending.push(bytes);
    this.pendingBytes += bytes.length;
    this.writing ??= this.drain();
  }

  private async drain(): Promise<void> {
    await setImmediate();
    while (this.pending.length > 0) {
      const { pending, skipped } = this;
      this.pending = [];
      this.pendingBytes = 0;
      try {
        await this.file.append(pending.concat(this.skipRecord()));
        this.reportedSkips = skipped;
        this.failing = false;
      } catch (error) {
        this.skipped += pending.length;
        const { message } = BrokerError.from(error);
        if (!this.failing) this.ctx.log.error(`a trace file cannot be written: ${message}`);
        this.failing = true;
      }
    }
    this.writing = undefined;
  }

  private skipRecord(): Buffer[] {
    const events = this.skipped - this.reportedSkips;
    if (events === 0) return [];
    const timestamp = new Date(this.ctx.clock.now()).toISOString();
    return [Buffer.from(formats[this.options.format]({ timestamp, type: 'skipped', events }))];
  }
}
