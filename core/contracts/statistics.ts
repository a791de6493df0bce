import type { Traffic } from '../message/traffic.js';
import type { Vhost } from './topology.js';

/** How often things have come and gone. */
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

/** What has happened since the broker started. Traffic is that of all sessions, open or closed. */
export interface Statistics {
  readonly churn: Readonly<Churn>;
  /** It leaves out a vhost that has had no session. */
  trafficByVhost(): Map<Vhost, Traffic>;
  trafficByProtocol(): Map<string, Traffic>;
}
