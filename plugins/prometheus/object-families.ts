// The metrics of queues, exchanges, channels and connections, by RabbitMQ's groups for them.

import type { ChannelRow, Connection, Exchange, Queue, QueueStats, Traffic, Vhost } from 'warrenmq';
import type { Family, Groups } from './family.js';

type Counted = { readonly traffic: Readonly<Traffic> };
type CountedQueue = Counted & { readonly stats: QueueStats };
type CountedChannel = ChannelRow & Counted;

function publishing(owner: string): Family<Counted>[] {
  return [
    [`${owner}_messages_published_total`, 'Messages published', ({ traffic }) => traffic.published],
    [
      `${owner}_messages_unroutable_returned_total`,
      'Unroutable messages returned',
      ({ traffic }) => traffic.returned,
    ],
    [
      `${owner}_messages_unroutable_dropped_total`,
      'Unroutable messages dropped',
      ({ traffic }) => traffic.dropped,
    ],
  ];
}

function delivering(owner: string): Family<Counted>[] {
  const counts = [
    ['get_ack', 'Messages fetched with manual ack', 'fetched'],
    ['get', 'Messages fetched with automatic ack', 'fetchedNoAck'],
    ['get_empty', 'Fetches that found no message', 'foundEmpty'],
    ['messages_delivered_ack', 'Messages delivered with manual ack', 'delivered'],
    ['messages_delivered', 'Messages delivered with automatic ack', 'deliveredNoAck'],
    ['messages_redelivered', 'Messages delivered again', 'redelivered'],
    ['messages_acked', 'Messages acknowledged', 'acked'],
  ] as const;
  return counts.map(([name, help, count]) => [
    `${owner}_${name}_total`,
    help,
    ({ traffic }) => traffic[count],
  ]);
}

export const queueGroups: Groups<CountedQueue> = {
  queue_coarse_metrics: [
    ['queue_messages_ready', 'Messages ready for delivery', ({ stats }) => stats.ready],
    ['queue_messages_unacked', 'Messages awaiting an ack', ({ stats }) => stats.unacked],
    ['queue_messages', 'Ready and unacked messages', ({ stats }) => stats.ready + stats.unacked],
  ],
  queue_consumer_count: [['queue_consumers', 'Consumers', ({ stats }) => stats.consumers]],
  queue_metrics: [
    [
      'queue_messages_bytes',
      'Bytes of all bodies',
      ({ stats }) => stats.readyBytes + (stats.unackedBytes ?? 0),
    ],
    ['queue_messages_ready_bytes', 'Bytes of ready bodies', ({ stats }) => stats.readyBytes],
    ['queue_messages_unacked_bytes', 'Bytes unacked', ({ stats }) => stats.unackedBytes ?? 0],
  ],
  queue_exchange_metrics: ['queue', 'queue_exchange'].map((owner) => [
    `${owner}_messages_published_total`,
    'Messages routed to a queue',
    ({ traffic }) => traffic.published,
  ]),
  queue_delivery_metrics: delivering('queue'),
};

export const queueInfoGroups: Groups<Queue> = {
  queue_coarse_metrics: [['queue_info', 'The type of a queue', () => 1]],
};

export const exchangeGroups: Groups<Exchange> = { exchange_metrics: publishing('exchange') };

export const channelGroups: Groups<CountedChannel> = {
  channel_metrics: [
    ['channel_consumers', 'Consumers on a channel', (channel) => channel.consumer_count],
    [
      'channel_messages_unacked',
      'Messages awaiting an ack',
      (channel) => channel.messages_unacknowledged,
    ],
    [
      'channel_messages_unconfirmed',
      'Messages awaiting a confirm',
      (channel) => channel.messages_unconfirmed,
    ],
    [
      'consumer_prefetch',
      'The limit for each consumer',
      (channel) => Number(channel.prefetch_count ?? 0),
    ],
    ['channel_prefetch', 'The limit for all consumers', (channel) => channel.global_prefetch_count],
  ],
  channel_exchange_metrics: [
    ...publishing('channel'),
    ['channel_messages_confirmed_total', 'Messages confirmed', ({ traffic }) => traffic.confirmed],
  ],
  channel_queue_metrics: delivering('channel'),
};

export const connectionGroups: Groups<Connection> = {
  connection_coarse_metrics: [
    [
      'connection_incoming_bytes_total',
      'Bytes received',
      ({ peer }) => peer.transferred?.().received ?? 0,
    ],
    ['connection_outgoing_bytes_total', 'Bytes sent', ({ peer }) => peer.transferred?.().sent ?? 0],
  ],
  connection_metrics: [
    ['connection_channels', 'Channels on a connection', ({ sessions }) => sessions.size],
  ],
};

/** These are only in `/metrics/detailed`, and their names start with `rabbitmq_cluster_`. */
export const exchangeNameGroups: Groups<Exchange> = {
  exchange_names: [['exchange_name', 'An exchange exists', () => 1]],
};

export const bindingGroups: Groups<number> = {
  exchange_bindings: [['exchange_bindings', 'Bindings from an exchange', (count) => count]],
};

export const vhostGroups: Groups<Vhost> = {
  vhost_status: [['vhost_status', 'A vhost is running', () => 1]],
};
