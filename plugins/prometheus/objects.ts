import { mapPaced, type Operations, type Queue, type Vhost } from 'warrenmq';
import type { Groups } from './family.js';
import {
  type CountedChannel,
  type CountedQueue,
  channelGroups,
  connectionGroups,
  exchangeGroups,
  queueGroups,
  queueInfo,
  topologyGroups,
  vhostGroups,
} from './object-families.js';
import { type Selection, section } from './selection.js';

export async function objectMetrics(operations: Operations, selection: Selection): Promise<string> {
  const { queues, channels, connections } = operations;
  const countedQueues = ({ name }: Vhost): Promise<CountedQueue[]> =>
    mapPaced(queues.all(name), async (queue) => ({
      ...(await queues.row(queue)),
      traffic: queue.traffic,
    }));
  const countedChannels = ({ name }: Vhost): Promise<CountedChannel[]> =>
    mapPaced(channels.all(name), async (session) => ({
      ...(await channels.row(session)),
      traffic: session.traffic,
    }));
  const types: Groups<Queue> = selection.labelled ? { queue_coarse_metrics: [queueInfo] } : {};
  return [
    await section(selection, queueGroups, countedQueues, ({ vhost, name }) => ({
      vhost,
      queue: name,
    })),
    await section(
      selection,
      types,
      ({ name }) => queues.all(name),
      ({ vhost, name, type }) => ({
        vhost: vhost.name,
        queue: name,
        queue_type: `rabbit_${type}_queue`,
        membership: 'leader',
      }),
    ),
    await section(
      selection,
      exchangeGroups,
      ({ exchanges }) => exchanges.values(),
      ({ vhost, name }) => ({ vhost: vhost.name, exchange: name }),
    ),
    await section(selection, channelGroups, countedChannels, ({ name }) => ({ channel: name })),
    // RabbitMQ's label for a connection is `channel`, too.
    await section(
      selection,
      connectionGroups,
      ({ name }) => connections.all(name),
      ({ name }) => ({ channel: name }),
    ),
  ].join('');
}

export async function topologyMetrics(selection: Selection): Promise<string> {
  return [
    await section(
      selection,
      vhostGroups,
      (vhost) => [vhost],
      ({ name }) => ({ vhost: name }),
    ),
    await section(
      selection,
      topologyGroups,
      (vhost) => vhost.exchanges.values(),
      ({ vhost, name, type }) => ({ vhost: vhost.name, exchange: name, type }),
    ),
  ].join('');
}
