import {
  type Exchange,
  forEachPaced,
  type Queue,
  type QueueStats,
  type Services,
  type Vhost,
} from 'warrenmq';
import { type Labels, type Selection, section, type Text } from './family.js';
import {
  bindingGroups,
  channelGroups,
  connectionGroups,
  exchangeGroups,
  exchangeNameGroups,
  queueGroups,
  queueInfoGroups,
  vhostGroups,
} from './object-families.js';

const OUT_OF_SERVICE: QueueStats = { ready: 0, readyBytes: 0, unacked: 0, consumers: 0 };

const itself = <Item>(item: Item): Item => item;

/** Only the node that has a queue's messages reports them, so that sums over nodes are right. */
const isHeld = ({ peers, node }: Services, queue: Queue): boolean =>
  peers.holder(queue) === node.name;

export function* heldOf(ctx: Services, queues: Iterable<Queue>): Iterable<Queue> {
  for (const queue of queues) if (isHeld(ctx, queue)) yield queue;
}

async function statsOf(ctx: Services, queue: Queue): Promise<QueueStats> {
  if (!isHeld(ctx, queue)) return OUT_OF_SERVICE;
  try {
    return await queue.backend.stats();
  } catch {
    return OUT_OF_SERVICE;
  }
}

export async function count(items: Iterable<unknown>): Promise<number> {
  let seen = 0;
  await forEachPaced(items, () => seen++);
  return seen;
}

export async function* objectMetrics(ctx: Services, selection: Selection): Text {
  const { queues, channels, connections } = ctx.operations;
  yield* section(selection, {
    groups: queueGroups,
    within: ({ name }) => queues.all(name),
    measure: async (queue) => ({ stats: await statsOf(ctx, queue), traffic: queue.traffic }),
    labels: ({ vhost, name }) => ({ vhost: vhost.name, queue: name }),
  });
  yield* section(selection, {
    groups: selection.labelled ? queueInfoGroups : {},
    within: ({ name }) => heldOf(ctx, queues.all(name)),
    measure: itself,
    labels: ({ vhost, name, type }) => ({
      vhost: vhost.name,
      queue: name,
      queue_type: `rabbit_${type}_queue`,
      membership: 'leader',
    }),
  });
  yield* section(selection, {
    groups: exchangeGroups,
    within: ({ exchanges }) => exchanges.values(),
    measure: itself,
    labels: ({ vhost, name }) => ({ vhost: vhost.name, exchange: name }),
  });
  yield* section(selection, {
    groups: channelGroups,
    within: ({ name }) => channels.all(name),
    measure: async (session) => ({ ...(await channels.row(session)), traffic: session.traffic }),
    labels: ({ connection, number }) => ({ channel: `${connection.name} (${number})` }),
  });
  yield* section(selection, {
    groups: connectionGroups,
    within: ({ name }) => connections.all(name),
    measure: itself,
    // RabbitMQ's label for a connection is `channel`, too.
    labels: ({ name }) => ({ channel: name }),
  });
}

export async function* topologyMetrics(selection: Selection): Text {
  yield* section(selection, {
    groups: vhostGroups,
    within: (vhost) => [vhost],
    measure: itself,
    labels: ({ name }) => ({ vhost: name }),
  });
  const exchanges = {
    within: ({ exchanges }: Vhost): Iterable<Exchange> => exchanges.values(),
    labels: ({ vhost, name, type }: Exchange): Labels => ({
      vhost: vhost.name,
      exchange: name,
      type,
    }),
  };
  yield* section(selection, { ...exchanges, groups: exchangeNameGroups, measure: itself });
  yield* section(selection, {
    ...exchanges,
    groups: bindingGroups,
    measure: ({ bindings }) => count(bindings),
  });
}
