import { Deferred } from '../../collections/deferred.js';
import type { Clock, JobDefinition, JobStatus, Logger, Timer } from '../../contracts/index.js';
import { BrokerError } from '../../message/errors.js';
import { backoffMs } from '../../toolkit/backoff.js';

/** A run that lasted this long was healthy, so the back-off after it begins anew. */
const HEALTHY_RUN_MS = 30_000;
const MAX_REASON_LENGTH = 1000;

/** The text for listings and the log. Libraries quote URLs in errors, so passwords are removed. */
function reasonOf(error: unknown): string {
  const { message } = BrokerError.from(error);
  // `fetch` says only that it failed, and leaves the reason to its cause.
  const cause: unknown = Object(Object(error).cause).message;
  const adds = typeof cause === 'string' && !message.includes(cause);
  return (adds ? `${message}: ${cause}` : message)
    .replace(/(:\/\/[^\s:/]*:)[^\s/]*@/g, '$1***@')
    .slice(0, MAX_REASON_LENGTH);
}

/** Runs one job on this node for as long as `mayRun` allows, and never twice at once. */
export class JobRunner {
  /** Resolves when the latest run has ended and cleaned up. */
  idle: Promise<void> = Promise.resolve();
  private run: AbortController | undefined;
  private started = false;
  private nextStart: Timer | undefined;
  private failures = 0;
  /** The delay that the latest run has set with `retryAfter`. It replaces the back-off. */
  private retryDelayMs: number | undefined;
  private error: string | null = null;

  constructor(
    readonly name: string,
    /** `undefined` once the job is removed. A new definition waits for the run of the former. */
    public definition: JobDefinition | undefined,
    private readonly mayRun: (definition: JobDefinition) => boolean,
    private readonly clock: Clock,
    private readonly log: Logger,
  ) {}

  /** `undefined` if the job neither runs here nor is about to. */
  get status(): Omit<JobStatus, 'node'> | undefined {
    const { run, error } = this;
    if (!run && !this.nextStart && error === null) return undefined;
    if (error !== null) return { state: 'failed', error };
    if (run?.signal.aborted) return { state: 'stopping', error };
    return { state: this.started ? 'running' : 'starting', error };
  }

  /** Starts or stops the job. Call it whenever `mayRun` may have changed. */
  update(): void {
    const { definition, clock } = this;
    if (!definition || !this.mayRun(definition)) {
      this.interrupt();
    } else if (!this.run) {
      const delayMs = this.failures === 0 ? 0 : (this.retryDelayMs ?? backoffMs(this.failures));
      if (delayMs === Infinity) return;
      this.nextStart ??= clock.at(clock.now() + delayMs, () => {
        this.nextStart = undefined;
        this.idle = this.execute(definition);
      });
    }
  }

  restart(): void {
    this.interrupt();
    this.update();
  }

  private interrupt(): void {
    this.nextStart?.cancel();
    this.nextStart = undefined;
    this.failures = 0;
    this.error = null;
    this.run?.abort();
  }

  private async execute(definition: JobDefinition): Promise<void> {
    const run = new AbortController();
    const { signal } = run;
    const aborted = new Deferred();
    signal.addEventListener('abort', () => aborted.resolve());
    const cleanUps: (() => unknown)[] = [];
    let healthyAt = Infinity;
    const fail = (error: unknown): void => {
      // What breaks because the run is being stopped is no failure.
      if (signal.aborted) return;
      this.failures = this.clock.now() >= healthyAt ? 1 : this.failures + 1;
      this.error = reasonOf(error);
      const fields = { job: this.name, failures: this.failures, reason: this.error };
      const next = this.retryDelayMs === Infinity ? 'awaits a restart' : 'will be started again';
      this.log.warn(fields, `a job failed, and ${next}`);
      run.abort();
    };
    const defer = (cleanUp: () => unknown): void => {
      if (this.run === run) cleanUps.push(cleanUp);
      else void this.cleanUp(cleanUp);
    };

    const retryAfter = (delayMs: number): void => {
      if (this.run === run && delayMs >= 0) this.retryDelayMs = delayMs;
    };

    this.run = run;
    this.retryDelayMs = undefined;
    try {
      // This waits for `idle` to be set, in case `start` stops its own job.
      await undefined;
      const stop = await definition.start({ signal, fail, retryAfter, defer });
      if (typeof stop === 'function') defer(stop);
      if (!signal.aborted) this.error = null;
      this.started = true;
      healthyAt = this.clock.now() + HEALTHY_RUN_MS;
    } catch (error) {
      fail(error);
    }
    await aborted.promise;
    while (cleanUps.length > 0) await this.cleanUp(cleanUps.pop()!);
    this.run = undefined;
    this.started = false;
    this.update();
  }

  private async cleanUp(cleanUp: () => unknown): Promise<void> {
    try {
      await cleanUp();
    } catch (error) {
      this.log.error({ job: this.name, reason: reasonOf(error) }, 'a clean-up of a job failed');
    }
  }
}
