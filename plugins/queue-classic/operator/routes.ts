import { BrokerError, type PluginContext, type Queue, type RouteRequest } from 'warrenmq';
import { browse } from './browse.js';
import { headersFrom } from './filter.js';
import { ACTIONS } from './job-request.js';
import { awaitProgress, type Job, type Jobs, type Progress } from './jobs.js';

const tag = 'management';
/** How long one request searches a queue. */
const BROWSE_TIMEOUT_MS = 2000;

async function readableQueue(request: RouteRequest): Promise<Queue> {
  const name = request.params.queue!;
  await request.require('read', 'queue', name);
  const queue = request.vhost.queue(name);
  if (!queue.exclusive) return queue;
  throw new BrokerError('resource-locked', `${queue.label} is exclusive to a connection`);
}

export function addRoutes(ctx: PluginContext, jobs: Jobs): void {
  ctx.route('GET /queues/:vhost/:queue/messages', {
    tag,
    async handle(request) {
      const queue = await readableQueue(request);
      const { header: _, ...query } = request.query;
      return browse(queue, { ...query, headers: headersFrom(request.query) }, BROWSE_TIMEOUT_MS);
    },
  });

  for (const action of ACTIONS) {
    ctx.route(`POST /queues/:vhost/:queue/messages/${action}`, {
      tag,
      async handle(request) {
        const queue = await readableQueue(request);
        // A move or replay needs the same permission as publishing straight to a queue.
        if (action !== 'delete') await request.require('write', 'exchange', 'amq.default');
        return awaitProgress(await jobs.start(action, queue, request.body));
      },
    });
  }

  const readableJob = async (request: RouteRequest): Promise<Job> => {
    const job = jobs.get(request.vhost, request.params.id!);
    await request.require('read', 'queue', job.progress.queue);
    return job;
  };
  ctx.route('GET /message-jobs/:vhost', {
    tag,
    async handle({ vhost, may }) {
      const seen: Progress[] = [];
      for (const job of jobs.list(vhost)) if (await may('read', 'queue', job.queue)) seen.push(job);
      return seen;
    },
  });
  ctx.route('GET /message-jobs/:vhost/:id', {
    tag,
    handle: async (request) => (await readableJob(request)).progress,
  });
  ctx.route('DELETE /message-jobs/:vhost/:id', {
    tag,
    async handle(request) {
      const job = await readableJob(request);
      await job.cancel();
      return job.progress;
    },
  });
}
