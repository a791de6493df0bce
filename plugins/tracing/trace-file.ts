import { join } from 'node:path';
import { RecordFile, type Services } from 'warrenmq';
import { TopicTrie } from '../exchange-topic/index.js';
import { keyOf, type TraceEvent } from './events.js';
import { formats, recordOf } from './formats.js';
import type { FileOptions } from './options.js';

/** Writes the events that match a pattern. If the disk is too slow or fails, it skips events. */
export class TraceFile {
  readonly path: string;
  private readonly file: RecordFile;
  private readonly patterns = new TopicTrie();

  constructor(
    private readonly ctx: Pick<Services, 'log' | 'node' | 'clock'>,
    directory: string,
    readonly options: FileOptions,
  ) {
    const { name, maxFileBytes, keep, pattern, format } = options;
    const skipRecord = (events: number): string => {
      const timestamp = new Date(ctx.clock.now()).toISOString();
      return formats[format]({ timestamp, type: 'skipped', events });
    };
    this.path = join(directory, `${name}.log`);
    this.file = new RecordFile({ path: this.path, maxFileBytes, keep, skipRecord }, ctx.log);
    this.patterns.add({ key: pattern });
  }

  /** The events that are missing from the file. */
  get skipped(): number {
    return this.file.skipped;
  }

  observe(event: TraceEvent): void {
    const { vhost, format, maxPayloadBytes } = this.options;
    if (event.vhost.name !== vhost) return;
    const record = (): string =>
      formats[format](recordOf(event, this.ctx.node.name, maxPayloadBytes));
    this.patterns.match(keyOf(event), () => this.file.write(record));
  }

  flushed(): Promise<void> {
    return this.file.flushed();
  }
}
