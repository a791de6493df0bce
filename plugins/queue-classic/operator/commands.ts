import {
  BrokerError,
  type CommandCall,
  type CommandResult,
  type PluginContext,
  type Vhost,
} from 'warrenmq';
import { browse } from './browse.js';
import { headersFrom } from './filter.js';
import { ACTIONS } from './job-request.js';
import { awaitProgress, type Jobs, type Progress } from './jobs.js';

const UNAVAILABLE = 69;
const FILTER = '[--routing-key KEY] [--header NAME=VALUE | --headers JSON] [--limit N]';
const text = 'string' as const;
const filterFlags = { 'routing-key': text, header: text, headers: text, limit: text };
const verbs = { delete: 'Deleted', move: 'Moved', replay: 'Replayed' };
/** `delete_messages`, `move_messages` and `replay_messages`. */
const JOB_COMMANDS = {
  delete: { queues: ['QUEUE'], description: 'Deletes chosen messages of a queue' },
  move: { queues: ['QUEUE', 'DESTINATION'], description: 'Moves chosen messages to another queue' },
  replay: {
    queues: ['QUEUE'],
    description: 'Returns dead letters to the queues that they died in',
  },
};

const filterOf = ({ flags }: CommandCall): object => ({
  routing_key: flags['routing-key'],
  headers: headersFrom(flags),
  limit: flags.limit,
});

function report(progress: Progress): CommandResult {
  const { id, vhost, action, state, total, examined, removed, skipped, reasons } = progress;
  const done = `${verbs[action]} ${removed} messages`;
  if (state === 'running') {
    const banner = `Job ${id}: examined ${examined} of ${total}. ${done} so far ...`;
    return { banner, data: progress, next: ['await_message_job', `--vhost=${vhost}`, String(id)] };
  }
  if (state === 'done') return { text: done, data: progress };
  const why = state === 'cancelled' ? ['the job was cancelled', ...reasons] : reasons;
  const reason = [...(skipped > 0 ? [`${skipped} messages had to stay`] : []), ...why].join('; ');
  return { text: done, data: progress, failure: { status: UNAVAILABLE, reason } };
}

export function addCommands(ctx: PluginContext, jobs: Jobs): void {
  const vhostOf = ({ vhost: name }: CommandCall): Vhost => {
    const vhost = ctx.vhosts.get(name);
    if (vhost) return vhost;
    throw new BrokerError('not-found', `no vhost '${name}'`);
  };

  ctx.command('browse_queue', {
    usage: `[-p VHOST] ${FILTER} [--after ID] [--truncate BYTES] QUEUE`,
    description: 'Shows the ready messages of a queue, oldest first, and leaves them as they are',
    arity: [1, 1],
    flags: { ...filterFlags, after: text, truncate: text },
    async run(call) {
      const queue = vhostOf(call).queue(call.args[0]!);
      const { after, truncate = '200' } = call.flags;
      const request = { ...filterOf(call), after, truncate };
      const { messages, next } = await browse(queue, request, Infinity);
      const more = next === null ? [] : [`There are more: go on with --after ${next}`];
      return {
        banner: [`Browsing ${queue.label} ...`, ...more],
        columns: ['id', 'exchange', 'routing_key', 'properties', 'payload_bytes', 'payload'],
        rows: messages,
      };
    },
  });

  for (const action of ACTIONS) {
    const { queues, description } = JOB_COMMANDS[action];
    ctx.command(`${action}_messages`, {
      usage: `[-p VHOST] ${FILTER} [--all] ${queues.join(' ')} [ID...]`,
      description,
      arity: [queues.length, Infinity],
      flags: { ...filterFlags, all: 'boolean' },
      async run(call) {
        const [source, destination] = call.args;
        const ids = call.args.slice(queues.length);
        const job = await jobs.start(action, vhostOf(call).queue(source!), {
          ...filterOf(call),
          ...(action === 'move' && { destination }),
          ids: ids.length > 0 ? ids : undefined,
          all: call.flags.all,
        });
        return report(await awaitProgress(job));
      },
    });
  }

  ctx.command('list_message_jobs', {
    usage: '[-p VHOST]',
    description: 'Lists the deletions, moves and replays that are running or have lately ended',
    run: (call) => ({
      columns: ['id', 'action', 'queue', 'state', 'total', 'examined', 'removed', 'skipped'],
      rows: jobs.list(vhostOf(call)).map((progress) => ({ ...progress })),
    }),
  });
  ctx.command('await_message_job', {
    usage: '[-p VHOST] ID',
    description: 'Shows the progress of a deletion, move or replay until it ends',
    arity: [1, 1],
    run: async (call) => report(await awaitProgress(jobs.get(vhostOf(call), call.args[0]!))),
  });
  ctx.command('cancel_message_job', {
    usage: '[-p VHOST] ID',
    description: 'Stops a deletion, move or replay. What it has done stays done',
    arity: [1, 1],
    async run(call) {
      const job = jobs.get(vhostOf(call), call.args[0]!);
      await job.cancel();
      const { text, data } = report(job.progress);
      return { text: text!, data };
    },
  });
}
