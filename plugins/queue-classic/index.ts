import { MemoryBudget, type Plugin, type QueueType, SendWindow } from 'warrenmq';
import * as z from 'zod';
import { CLASSIC, OWN_SETTINGS, QUORUM } from './arguments.js';
import { BackgroundTasks } from './background-tasks.js';
import { QueueMemory } from './backlog/queue-memory.js';
import { DispatchPacer } from './consumers/dispatch-pacer.js';
import { explain } from './explain.js';
import { addCommands } from './operator/commands.js';
import { Jobs } from './operator/jobs.js';
import { addRoutes } from './operator/routes.js';
import { ClassicQueue } from './queue.js';

const SEND_WINDOW_BYTES = 24 * 1024 * 1024;

const options = z.strictObject({
  memoryBudget: z
    .int()
    .nonnegative()
    .optional()
    .describe(
      'A memory budget of the queues alone, in bytes. Without it they share that of the node.',
    ),
  groupKeyMemory: z
    .int()
    .nonnegative()
    .default(128 * 1024 * 1024)
    .describe('The memory for the blocked keys of all queues that order by key, in bytes.'),
});

export default {
  name: 'queue-classic',
  description:
    'Classic and quorum queues, with expiry, limits, priorities, retries and order by key',
  options,
  setup(ctx, { memoryBudget, groupKeyMemory }) {
    const { clock, monotonicClock, log } = ctx;
    const tasks = new BackgroundTasks(monotonicClock, log);
    const budget = memoryBudget === undefined ? ctx.memory : new MemoryBudget(memoryBudget);
    const memory = new QueueMemory(budget);
    const sendWindow = new SendWindow(budget, SEND_WINDOW_BYTES);
    const dispatches = new DispatchPacer();
    const groupLockMemory = new MemoryBudget(groupKeyMemory);
    const shared = {
      clock,
      monotonicClock,
      log,
      memory,
      groupLockMemory,
      sendWindow,
      tasks,
      dispatches,
    };
    const open: QueueType['open'] = (queue, services) => new ClassicQueue(queue, services, shared);
    ctx.queueType('classic', { ...CLASSIC, open, explain });
    ctx.queueType('quorum', { ...QUORUM, open, explain });
    for (const [key, check] of Object.entries(OWN_SETTINGS)) ctx.policyKey(key, { check });
    const jobs = new Jobs(log, sendWindow);
    addCommands(ctx, jobs);
    addRoutes(ctx, jobs);
    ctx.defer(() => jobs.stop());
  },
} satisfies Plugin<z.infer<typeof options>>;
