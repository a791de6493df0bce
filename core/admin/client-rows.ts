import type { Peer } from '../contracts/protocol.js';
import type { ChannelRow, ConnectionRow, ConsumerRow, JsonObject } from '../contracts/rows.js';
import { timeoutOf } from '../kernel/session/ack-timeout.js';
import type { LiveConnection } from '../kernel/session/connection.js';
import type { LiveSession } from '../kernel/session/session.js';
import type { LiveSubscription } from '../kernel/session/subscription.js';
import type { LiveVhost } from '../kernel/topology/vhost.js';
import { jsonOf } from './listing.js';

export const connectionsIn = (vhost: LiveVhost): Iterable<LiveConnection> =>
  vhost.connections.keys() as Iterable<LiveConnection>;

export function* channelsIn(vhost: LiveVhost): Iterable<LiveSession> {
  for (const connection of connectionsIn(vhost)) yield* connection.sessions;
}

export function* consumersIn(vhost: LiveVhost): Iterable<LiveSubscription> {
  for (const session of channelsIn(vhost)) {
    for (const consumer of session.subscriptions.values())
      if (!consumer.queue.hidden) yield consumer;
  }
}

const channelName = ({ connection, number }: LiveSession): string =>
  `${connection.name} (${number})`;

function stateOf({ blocked, kernel }: LiveConnection): ConnectionRow['state'] {
  if (blocked) return 'blocked';
  return kernel.flow.alarms.length > 0 ? 'blocking' : 'running';
}

function tlsFields({ tls, certificate, certificateNames }: Peer): JsonObject {
  const validity = certificate && [certificate.validFrom, certificate.validTo];
  return {
    ssl_protocol: tls?.version?.toLowerCase() ?? null,
    ssl_cipher: tls?.cipher ?? null,
    peer_cert_subject: certificateNames?.['distinguished-name'] ?? null,
    peer_cert_issuer: certificate?.issuer?.split('\n').reverse().join(',') ?? null,
    peer_cert_validity: validity?.map((time) => new Date(time).toJSON()).join(' - ') ?? null,
  };
}

export function connectionRow(connection: LiveConnection): ConnectionRow {
  const { peer, properties } = connection;
  return {
    ...connection.client.describe?.(),
    vhost: connection.vhost.name,
    name: connection.name,
    node: connection.kernel.node.name,
    user: connection.user.name,
    protocol: connection.protocol,
    state: stateOf(connection),
    host: peer.localAddress,
    port: peer.localPort,
    peer_host: peer.address,
    peer_port: peer.port,
    ssl: peer.secure,
    ...tlsFields(peer),
    channels: connection.sessions.size,
    connected_at: connection.connectedAt,
    client_properties: jsonOf(properties),
    user_provided_name:
      typeof properties.connection_name === 'string' ? properties.connection_name : null,
  };
}

export function channelRow(session: LiveSession): ChannelRow {
  const { connection } = session;
  const { name, peer } = connection;
  return {
    ...connection.client.describe?.(session),
    vhost: connection.vhost.name,
    name: channelName(session),
    number: session.number,
    node: connection.kernel.node.name,
    user: connection.user.name,
    state: 'running',
    connection_details: { name, peer_host: peer.address, peer_port: peer.port },
    consumer_count: session.subscriptions.size,
    messages_unacknowledged: session.unsettled,
    messages_unconfirmed: session.publisher.unconfirmed,
    global_prefetch_count: session.sharedPrefetch,
  };
}

function activityOf(consumer: LiveSubscription): ConsumerRow['activity_status'] {
  const { singleActive } = consumer.backend;
  if (!singleActive) return 'up';
  return singleActive === consumer ? 'single_active' : 'waiting';
}

export function consumerRow(consumer: LiveSubscription): ConsumerRow {
  const { session, queue } = consumer;
  const { name, peer, user, kernel } = session.connection;
  const timeout = timeoutOf({ subscription: consumer, queue }, kernel.node.limits.consumerTimeout);
  const activity = activityOf(consumer);
  return {
    queue: { vhost: queue.vhost.name, name: queue.name },
    channel_details: {
      name: channelName(session),
      number: session.number,
      connection_name: name,
      node: kernel.node.name,
      peer_host: peer.address,
      peer_port: peer.port,
      user: user.name,
    },
    consumer_tag: consumer.tag,
    ack_required: !consumer.noAck,
    exclusive: consumer.exclusive,
    prefetch_count: consumer.prefetch,
    consumer_timeout: timeout === Infinity ? 0 : timeout,
    active: activity !== 'waiting',
    activity_status: activity,
    arguments: jsonOf(consumer.arguments),
  };
}
