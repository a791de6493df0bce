import type { Traffic } from '../message/traffic.js';
import type { Vhost } from './topology.js';

/** Counts of connections, sessions, queues and logins that began or ended. */
export type Churn = Record<
  | 'connectionsOpened'
  | 'connectionsClosed'
  | 'sessionsOpened'
  | 'sessionsClosed'
  | 'queuesDeclared'
  | 'queuesCreated'
  | 'queuesDeleted'
  | 'loginsAccepted'
  | 'loginsRefused',
  number
>;

/** Totals since the broker started. Traffic includes sessions that have closed. */
export interface Statistics {
  readonly churn: Readonly<Churn>;
  /** Omits vhosts that have never had a session. */
  trafficByVhost(): Map<Vhost, Traffic>;
  trafficByProtocol(): Map<string, Traffic>;
}
