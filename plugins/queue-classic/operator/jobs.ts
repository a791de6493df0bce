import { setTimeout as sleep } from 'node:timers/promises';
import {
  BrokerError,
  type Browsed,
  type Logger,
  type Queue,
  type SendWindow,
  type Vhost,
  type Withdrawal,
} from 'warrenmq';
import { BATCH_SIZE, browsable } from './browse.js';
import { matcher } from './filter.js';
import { type Action, destinationOf, type JobRequest, parseJobRequest } from './job-request.js';

const MAX_RUNNING = 32;
/** About what a batch takes in memory, with its copies. */
const BATCH_BYTES = 8 * 1024 * 1024;
const MAX_REMEMBERED = 100;
/** How long a request waits for a job, before it is answered with the progress so far. */
const PROGRESS_TIMEOUT_MS = 1000;

/** The deletions, moves and replays that are running in this node, and the last that have ended. */
export class Jobs {
  private readonly jobs = new Map<number, Job>();
  private lastId = 0;

  constructor(
    private readonly log: Logger,
    private readonly window: SendWindow,
  ) {}

  async start(action: Action, queue: Queue, input: unknown): Promise<Job> {
    const request = await parseJobRequest(action, queue, input);
    browsable(queue);
    const ended = this.list().filter(({ state }) => state !== 'running');
    if (this.jobs.size - ended.length >= MAX_RUNNING) {
      throw new BrokerError('unavailable', `${MAX_RUNNING} jobs are running; wait for one to end`);
    }
    if (this.jobs.size >= MAX_REMEMBERED) this.jobs.delete(ended[0]!.id);
    const job = new Job(++this.lastId, queue, request, this.window);
    this.jobs.set(this.lastId, job);
    void job.ended.then(() => this.log.info(job.progress, 'a message job has ended'));
    return job;
  }

  list(vhost?: Vhost): Progress[] {
    const all = [...this.jobs.values()].map(({ progress }) => progress);
    return all.filter((progress) => !vhost || progress.vhost === vhost.name);
  }

  get(vhost: Vhost, id: string): Job {
    const job = this.jobs.get(Number(id));
    if (job?.progress.vhost === vhost.name) return job;
    throw new BrokerError('not-found', `no message job '${id}' in ${vhost.label}`);
  }

  async stop(): Promise<void> {
    await Promise.all([...this.jobs.values()].map((job) => job.cancel()));
  }
}

/** Resolves with a job's progress when it ends, or after a second if it is still running. */
export async function awaitProgress({ ended, progress }: Job): Promise<Progress> {
  await Promise.race([ended, sleep(PROGRESS_TIMEOUT_MS, 0, { ref: false })]);
  return progress;
}

const MAX_REASONS = 10;

export interface Progress {
  readonly id: number;
  readonly vhost: string;
  readonly queue: string;
  readonly action: Action;
  readonly destination: string | null;
  state: 'running' | 'done' | 'failed' | 'cancelled';
  /** The messages that were waiting at the start, and those that have been looked at. */
  total: number;
  examined: number;
  /** Those that have left the queue, and those that were chosen but had to stay. */
  removed: number;
  skipped: number;
  readonly reasons: string[];
}

/** Carries out a request, a batch at a time, on the messages that were there when it began. */
export class Job {
  readonly progress: Progress;
  /** It never rejects: `progress` tells how it went. */
  readonly ended: Promise<void>;
  /** The queues that have refused a message. Later ones would overtake it, so they stay too. */
  private readonly refusingQueues = new Set<string>();
  private cancelled = false;

  constructor(
    id: number,
    private readonly queue: Queue,
    private readonly request: JobRequest,
    private readonly window: SendWindow,
  ) {
    const { action, destination = null } = request;
    const counts = { total: 0, examined: 0, removed: 0, skipped: 0 };
    const subject = { id, vhost: queue.vhost.name, queue: queue.name, action, destination };
    this.progress = { ...subject, state: 'running', ...counts, reasons: [] };
    this.ended = this.run().catch((error) => {
      this.note(BrokerError.from(error).message);
      this.progress.state = 'failed';
    });
  }

  /** It stops after the batch that is under way. */
  cancel(): Promise<void> {
    this.cancelled = true;
    return this.ended;
  }

  private async run(): Promise<void> {
    const { request, progress } = this;
    const { limit = Infinity } = request;
    const matches = matcher(request);
    progress.total = request.ids?.length ?? (await this.queue.backend.stats()).ready;
    for await (const batch of this.batches()) {
      if (this.cancelled) break;
      const chosen = batch.filter(({ message }) => matches(message));
      await this.withdraw(chosen.slice(0, limit - progress.removed - progress.skipped));
      progress.examined += batch.length;
      if (progress.removed + progress.skipped >= limit) break;
      if (request.action === 'move' && this.refusingQueues.size > 0) break;
    }
    if (this.cancelled) progress.state = 'cancelled';
    else progress.state = progress.skipped > 0 ? 'failed' : 'done';
  }

  private async *batches(): AsyncIterable<readonly Browsed[]> {
    const wanted = this.request.ids && new Set(this.request.ids);
    const ids = wanted && [...wanted].sort((one, other) => other - one);
    let newest: number | undefined;
    let after: number | undefined = 0;
    while (after !== undefined && after < (newest ?? Infinity)) {
      if (ids) {
        while (ids.length > 0 && ids.at(-1)! <= after) ids.pop();
        if (ids.length === 0) return;
        after = ids.at(-1)! - 1;
      }
      const limit = Math.min(BATCH_SIZE, ids?.length ?? BATCH_SIZE);
      await new Promise<void>((granted) => this.window.request(BATCH_BYTES, granted));
      try {
        const page = await browsable(this.queue).browse(after, limit);
        // Newer messages are left out, or one that dies again would be replayed for ever.
        newest ??= page.newest;
        yield page.messages.filter(({ id }) => id <= newest! && (wanted?.has(id) ?? true));
        after = page.next;
      } finally {
        this.window.release(BATCH_BYTES);
      }
    }
  }

  private async withdraw(chosen: readonly Browsed[]): Promise<void> {
    const { progress } = this;
    const withdrawals: Withdrawal[] = [];
    for (const { id, message } of chosen) {
      const to = destinationOf(this.request, message);
      if (typeof to === 'string') this.note(to);
      else if (!to || !this.refusingQueues.has(to.queue)) withdrawals.push({ id, to });
    }
    progress.skipped += chosen.length - withdrawals.length;
    if (withdrawals.length === 0) return;
    const report = await browsable(this.queue).withdraw(withdrawals);
    progress.removed += report.withdrawn;
    progress.skipped += report.refused;
    for (const [queue, reason] of report.refusals) {
      this.refusingQueues.add(queue);
      this.note(reason);
    }
    if (!report.unremoved) return;
    const { count, reason } = report.unremoved;
    progress.skipped += count;
    const what = withdrawals[0]!.to ? 'are in both queues' : 'are not deleted';
    throw new BrokerError('storage-failed', `${count} messages ${what}: ${reason}`);
  }

  private note(reason: string): void {
    const { reasons } = this.progress;
    if (reasons.length < MAX_REASONS && !reasons.includes(reason)) reasons.push(reason);
  }
}
