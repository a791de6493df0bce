import type { Protocol } from '../../contracts/protocol.js';
import type { Logger } from '../../contracts/services.js';
import { within } from './time-limit.js';

type Undo = () => void;

/** Everything that one running plugin has put in place, and the way to take it all back. */
export class Scope {
  readonly protocols = new Map<string, Protocol>();
  private phase: 'setup' | 'running' | 'ended' = 'setup';
  private readonly staged = new Set<() => Undo>();
  private readonly registered = new Set<Undo>();
  private readonly held = new Set<Undo>();
  private readonly deferred: (() => unknown)[] = [];

  constructor(
    readonly plugin: string,
    readonly log: Logger,
    private readonly patience: number,
  ) {}

  get ended(): boolean {
    return this.phase === 'ended';
  }

  /** A registration that only `setup` may make. */
  stage(what: string, apply: () => Undo): void {
    if (this.phase === 'running') throw new Error(`ctx.${what} can only be called during setup`);
    this.register(apply);
  }

  /** A registration, which during `setup` waits for `commit`. Returns the way to take it back. */
  register(apply: () => Undo): Undo {
    let undo: Undo | undefined;
    const step = (): Undo => {
      undo = apply();
      return undo;
    };
    if (this.phase === 'setup') this.staged.add(step);
    else if (this.phase === 'running') this.registered.add(step());
    return () => {
      this.staged.delete(step);
      if (undo && this.registered.delete(undo)) undo();
    };
  }

  /** Something in use, such as a timer, that `release` ends. Returns the way to forget it. */
  hold(release: Undo): Undo {
    if (this.ended) release();
    else this.held.add(release);
    return () => void this.held.delete(release);
  }

  defer(cleanUp: () => unknown): void {
    // A setup that timed out may still be running, and what it opens late must be closed too.
    if (this.ended) void this.cleanUp(cleanUp);
    else this.deferred.push(cleanUp);
  }

  /** Applies the staged registrations, in one turn of the event loop. If one fails, none stays. */
  commit(): void {
    try {
      for (const step of this.staged) this.registered.add(step());
    } catch (error) {
      this.withdraw();
      throw error;
    }
    this.staged.clear();
    this.phase = 'running';
  }

  /** Takes back the registrations. */
  withdraw(): void {
    this.phase = 'ended';
    for (const undo of [...this.registered].reverse()) undo();
    this.registered.clear();
  }

  /** Runs the plugin's own clean-ups, and then ends whatever it has left in use. */
  async dispose(): Promise<void> {
    this.withdraw();
    for (const cleanUp of this.deferred.splice(0).reverse()) await this.cleanUp(cleanUp);
    for (const release of [...this.held].reverse()) release();
    this.held.clear();
  }

  private async cleanUp(cleanUp: () => unknown): Promise<void> {
    try {
      await within(this.patience, 'it', async () => cleanUp());
    } catch (err) {
      this.log.error({ err }, 'a clean-up failed');
    }
  }
}
