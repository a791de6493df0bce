import type { Plugin, Queue, QueueType } from 'warrenmq';
import * as z from 'zod';
import {
  type Checks,
  CLASSIC_ARGUMENTS,
  checkQueueArguments,
  invalid,
  OWN_SETTINGS,
  QUORUM_ARGUMENTS,
} from './arguments.js';
import { Memory } from './backlog/memory.js';
import { Chores } from './chores.js';
import type { Shared } from './context.js';
import { significantArguments, type TypeName } from './equivalence.js';
import { addCommands } from './operator/commands.js';
import { Jobs } from './operator/jobs.js';
import { addRoutes } from './operator/routes.js';
import { POLICY_KEYS } from './policy-keys.js';
import { ClassicQueue } from './queue.js';

const options = z.strictObject({
  /** The bytes that the waiting messages of all queues may take. The rest wait in the storage. */
  memoryBudget: z
    .int()
    .nonnegative()
    .default(128 * 1024 * 1024),
});

function checkQuorumProperties({ label, name, autoDelete, owner, durable }: Queue): void {
  if (autoDelete) throw invalid(`invalid property 'auto-delete' for ${label}`);
  if (owner) throw invalid(`invalid property 'exclusive-owner' for ${label}`);
  if (!durable) throw invalid(`invalid property 'non-durable' for ${label}`);
  if (name.startsWith('amq.gen-')) {
    throw invalid('Cannot declare a server-named queue for type rabbit_quorum_queue');
  }
}

function queueType(
  name: TypeName,
  shared: Shared,
  checks: Checks,
  checkProperties?: (queue: Queue) => void,
): QueueType {
  return {
    significantArguments: significantArguments(name, checks),
    ...POLICY_KEYS[name],
    validate(queue) {
      checkQueueArguments(queue, checks);
      checkProperties?.(queue);
    },
    forwardsTo(args) {
      const exchange = args['x-dead-letter-exchange'];
      return typeof exchange === 'string' ? exchange : undefined;
    },
    open: (queue, services) => new ClassicQueue(queue, services, shared),
  };
}

export default {
  name: 'queue-classic',
  description:
    'Classic and quorum queues, with expiry, limits, priorities, retries and order by key',
  options,
  setup(ctx, { memoryBudget }) {
    const { clock, monotonicClock, log } = ctx;
    const chores = new Chores(monotonicClock, log);
    const shared = { clock, monotonicClock, log, memory: new Memory(memoryBudget), chores };
    ctx.queueType('classic', queueType('classic', shared, CLASSIC_ARGUMENTS));
    ctx.queueType('quorum', queueType('quorum', shared, QUORUM_ARGUMENTS, checkQuorumProperties));
    for (const [key, check] of Object.entries(OWN_SETTINGS)) ctx.policyKey(key, { check });
    const jobs = new Jobs(log);
    addCommands(ctx, jobs);
    addRoutes(ctx, jobs);
    ctx.defer(() => jobs.stop());
  },
} satisfies Plugin<z.infer<typeof options>>;
