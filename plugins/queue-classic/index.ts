import type { Plugin, QueueType } from 'warrenmq';
import * as z from 'zod';
import { CLASSIC, OWN_SETTINGS, QUORUM } from './arguments.js';
import { BackgroundTasks } from './background-tasks.js';
import { MemoryBudget } from './backlog/memory-budget.js';
import { addCommands } from './operator/commands.js';
import { Jobs } from './operator/jobs.js';
import { addRoutes } from './operator/routes.js';
import { ClassicQueue } from './queue.js';

const options = z.strictObject({
  /** The bytes that the waiting messages of all queues may take. The rest wait in the storage. */
  memoryBudget: z
    .int()
    .nonnegative()
    .default(128 * 1024 * 1024),
});

export default {
  name: 'queue-classic',
  description:
    'Classic and quorum queues, with expiry, limits, priorities, retries and order by key',
  options,
  setup(ctx, { memoryBudget }) {
    const { clock, monotonicClock, log } = ctx;
    const tasks = new BackgroundTasks(monotonicClock, log);
    const shared = { clock, monotonicClock, log, memory: new MemoryBudget(memoryBudget), tasks };
    const open: QueueType['open'] = (queue, services) => new ClassicQueue(queue, services, shared);
    ctx.queueType('classic', { ...CLASSIC, open });
    ctx.queueType('quorum', { ...QUORUM, open });
    for (const [key, check] of Object.entries(OWN_SETTINGS)) ctx.policyKey(key, { check });
    const jobs = new Jobs(log);
    addCommands(ctx, jobs);
    addRoutes(ctx, jobs);
    ctx.defer(() => jobs.stop());
  },
} satisfies Plugin<z.infer<typeof options>>;
