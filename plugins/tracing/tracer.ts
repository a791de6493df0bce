import { join, resolve } from 'node:path';
import { isDeepStrictEqual } from 'node:util';
import { BrokerError, type PluginContext, type State, type Vhost } from 'warrenmq';
import type { TraceEvent } from './events.js';
import { Firehose } from './firehose.js';
import { History } from './history.js';
import type { FileOptions, TracingOptions } from './options.js';
import { type Observer, tap } from './taps.js';
import { TraceFile } from './trace-file.js';

const invalid = (reason: string): BrokerError => new BrokerError('precondition-failed', reason);

/**
 * What is traced, and where its events go. A vhost is watched while its firehose is on or it has
 * a trace file, and the hooks of the message path are tapped only while some vhost is.
 */
export class Tracer implements Observer {
  readonly history: History;
  readonly files = new Map<string, TraceFile>();
  private readonly firehose: Firehose;
  /** What commands have set: the firehoses by vhost id, and the files with their vhost's id. */
  private readonly storedSwitches: State<true>;
  private readonly storedFiles: State<{ vhostId: string; options: FileOptions }>;
  /** The names that the option `vhosts` gives, less those that have been switched off since. */
  private readonly configured: Set<string>;
  private withFirehose = new Set<Vhost>();
  private watched = new Set<Vhost>();
  private untap: (() => void) | undefined;

  constructor(
    private readonly ctx: Pick<PluginContext, 'state' | 'on' | 'vhosts' | 'node' | 'log' | 'clock'>,
    private readonly options: TracingOptions,
  ) {
    this.history = new History(options.history);
    this.firehose = new Firehose(ctx);
    this.storedSwitches = ctx.state('switches-v1', () => this.updateTaps());
    this.storedFiles = ctx.state('files-v1', (name) => this.applyRemoteChange(name));
    this.configured = new Set(options.vhosts);
    for (const file of options.files) this.open(file);
    for (const [name, stored] of this.storedFiles.entries()) {
      if (!this.files.has(name)) this.open(stored.options);
    }
    this.forgetDeletedVhosts();
    ctx.on('topology', ({ kind }) => {
      if (kind === 'vhost') this.forgetDeletedVhosts();
    });
  }

  watches(vhost: Vhost): boolean {
    return this.watched.has(vhost);
  }

  hasFirehose(vhost: Vhost): boolean {
    return this.withFirehose.has(vhost);
  }

  observe(event: TraceEvent): void {
    this.history.observe(event);
    if (this.withFirehose.has(event.vhost)) this.firehose.observe(event);
    for (const file of this.files.values()) file.observe(event);
  }

  switchFirehose(vhost: Vhost, on: boolean): Promise<void> {
    if (!on) this.configured.delete(vhost.name);
    const { storedSwitches } = this;
    const saved = on ? storedSwitches.set(vhost.id, true) : storedSwitches.delete(vhost.id);
    this.updateTaps();
    return saved;
  }

  async addFile(vhost: Vhost, options: FileOptions): Promise<TraceFile> {
    if (this.files.has(options.name)) throw invalid(`the trace '${options.name}' exists already`);
    const file = this.open(options);
    this.updateTaps();
    await this.storedFiles.set(options.name, { vhostId: vhost.id, options });
    return file;
  }

  async deleteFile(name: string): Promise<void> {
    const file = this.files.get(name);
    if (!file) throw new BrokerError('not-found', `there is no trace '${name}'`);
    if (this.isConfigured(name)) {
      throw invalid(`the trace '${name}' is in the config: remove it from 'tracing.files' there`);
    }
    this.files.delete(name);
    this.updateTaps();
    await Promise.all([this.storedFiles.delete(name), file.flushed()]);
  }

  async close(): Promise<void> {
    await Promise.all([...this.files.values()].map((file) => file.flushed()));
  }

  /** Another node has added or deleted a trace file. Each node writes its own events to its own copy. */
  private applyRemoteChange(name: string): void {
    if (this.isConfigured(name)) return;
    const stored = this.storedFiles.get(name);
    if (!stored) this.files.delete(name);
    else if (!isDeepStrictEqual(this.files.get(name)?.options, stored.options)) {
      this.open(stored.options);
    }
    this.updateTaps();
  }

  private isConfigured(name: string): boolean {
    return this.options.files.some((file) => file.name === name);
  }

  private open(options: FileOptions): TraceFile {
    const file = new TraceFile(this.ctx, this.directory(), options);
    this.files.set(options.name, file);
    return file;
  }

  private directory(): string {
    const { configDirectory, dataDirectory } = this.ctx.node;
    const { directory } = this.options;
    if (directory !== undefined) return resolve(configDirectory, directory);
    if (dataDirectory !== undefined) return join(dataDirectory, 'traces');
    throw invalid("trace files need the option 'directory', as the broker has no data directory");
  }

  /** Drops the stored settings of deleted vhosts, so that a new vhost does not inherit them. */
  private forgetDeletedVhosts(): void {
    const ids = new Set([...this.ctx.vhosts].map(({ id }) => id));
    for (const [id] of this.storedSwitches.entries()) {
      if (!ids.has(id)) void this.storedSwitches.delete(id);
    }
    for (const [name, { vhostId }] of this.storedFiles.entries()) {
      if (ids.has(vhostId)) continue;
      void this.storedFiles.delete(name);
      if (!this.isConfigured(name)) this.files.delete(name);
    }
    this.updateTaps();
  }

  private updateTaps(): void {
    const vhosts = [...this.ctx.vhosts];
    const withFile = new Set([...this.files.values()].map(({ options }) => options.vhost));
    this.withFirehose = new Set(
      vhosts.filter(({ id, name }) => this.storedSwitches.get(id) || this.configured.has(name)),
    );
    this.watched = new Set([
      ...this.withFirehose,
      ...vhosts.filter(({ name }) => withFile.has(name)),
    ]);
    if (this.watched.size > 0) this.untap ??= tap(this.ctx, this);
    else {
      this.untap?.();
      this.untap = undefined;
    }
  }
}
