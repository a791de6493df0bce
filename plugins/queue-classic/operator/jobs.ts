import { BrokerError, type Logger, type Queue, type Vhost } from 'warrenmq';
import { browsable } from './browse.js';
import { Job, type Progress } from './job.js';
import { type Action, parseJobRequest } from './job-request.js';

const MAX_RUNNING = 32;
const MAX_REMEMBERED = 100;
/** How long a request waits for a job, before it is answered with the progress so far. */
const PROGRESS_TIMEOUT_MS = 1000;

/** The deletions, moves and replays that are running in this node, and the last that have ended. */
export class Jobs {
  private readonly jobs = new Map<number, Job>();
  private lastId = 0;

  constructor(private readonly log: Logger) {}

  async start(action: Action, queue: Queue, input: unknown): Promise<Job> {
    const request = await parseJobRequest(action, queue, input);
    browsable(queue);
    const ended = this.list().filter(({ state }) => state !== 'running');
    if (this.jobs.size - ended.length >= MAX_RUNNING) {
      throw new BrokerError('unavailable', `${MAX_RUNNING} jobs are running; wait for one to end`);
    }
    if (this.jobs.size >= MAX_REMEMBERED) this.jobs.delete(ended[0]!.id);
    const job = new Job(++this.lastId, queue, request);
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
export function awaitProgress({ ended, progress }: Job): Promise<Progress> {
  return new Promise((resolve) => {
    const timer = setTimeout(resolve, PROGRESS_TIMEOUT_MS, progress);
    void ended.then(() => {
      clearTimeout(timer);
      resolve(progress);
    });
  });
}
