// The kernel's counts, under RabbitMQ's names.

import type { Churn, Connection, Traffic } from 'warrenmq';
import type { Reading } from './history.js';

type Counts = Readonly<Traffic>;

/** Whether a queue has been published to or read since the broker started. */
export function isUsed(traffic: Counts): boolean {
  const { published, delivered, deliveredNoAck, fetched, fetchedNoAck, foundEmpty } = traffic;
  return published + delivered + deliveredNoAck + fetched + fetchedNoAck + foundEmpty > 0;
}

export function exchangeTraffic({ published, routed }: Counts): Reading {
  return { publish_in: published, publish_out: routed };
}

export function queueTraffic(traffic: Counts): Reading {
  const { delivered, deliveredNoAck, fetched, fetchedNoAck } = traffic;
  return {
    publish: traffic.published,
    deliver: delivered,
    deliver_no_ack: deliveredNoAck,
    get: fetched,
    get_no_ack: fetchedNoAck,
    get_empty: traffic.foundEmpty,
    deliver_get: delivered + deliveredNoAck + fetched + fetchedNoAck,
    redeliver: traffic.redelivered,
    ack: traffic.acked,
  };
}

export function sessionTraffic(traffic: Counts): Reading {
  return Object.assign(queueTraffic(traffic), {
    confirm: traffic.confirmed,
    return_unroutable: traffic.returned,
    drop_unroutable: traffic.dropped,
  });
}

export function depth(ready: number, unacked: number): Reading {
  return { messages: ready + unacked, messages_ready: ready, messages_unacknowledged: unacked };
}

export function octets({ peer }: Connection): Reading {
  const { received = 0, sent = 0 } = peer.transferred?.() ?? {};
  return { recv_oct: received, send_oct: sent };
}

export function churn(counts: Readonly<Churn>): Reading {
  return {
    connection_created: counts.connectionsOpened,
    connection_closed: counts.connectionsClosed,
    channel_created: counts.sessionsOpened,
    channel_closed: counts.sessionsClosed,
    queue_declared: counts.queuesDeclared,
    queue_created: counts.queuesCreated,
    queue_deleted: counts.queuesDeleted,
  };
}
