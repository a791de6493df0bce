import type { Churn, Session, Statistics, Vhost } from '../../contracts/index.js';
import { Traffic } from '../../message/traffic.js';
import { perBroker } from './injection.js';

function addTo<Key>(sums: Map<Key, Traffic>, key: Key, traffic: Readonly<Traffic>): void {
  sums.set(key, (sums.get(key) ?? new Traffic()).add(traffic));
}

/** The broker's totals. A message is counted in its session only, and the sums are made on request. */
@perBroker()
export class StatisticsCollector implements Statistics {
  readonly churn: Churn = {
    connectionsOpened: 0,
    connectionsClosed: 0,
    sessionsOpened: 0,
    sessionsClosed: 0,
    queuesDeclared: 0,
    queuesCreated: 0,
    queuesDeleted: 0,
    loginsAccepted: 0,
    loginsRefused: 0,
  };
  private readonly open = new Set<Session>();
  private readonly closedByVhost = new Map<Vhost, Traffic>();
  private readonly closedByProtocol = new Map<string, Traffic>();

  sessionOpened(session: Session): void {
    this.churn.sessionsOpened++;
    this.open.add(session);
  }

  sessionClosed(session: Session): void {
    const { vhost, protocol } = session.connection;
    this.churn.sessionsClosed++;
    this.open.delete(session);
    addTo(this.closedByProtocol, protocol, session.traffic);
    if (!vhost.deleted) addTo(this.closedByVhost, vhost, session.traffic);
  }

  vhostDeleted(vhost: Vhost): void {
    this.closedByVhost.delete(vhost);
  }

  trafficByVhost(): Map<Vhost, Traffic> {
    return this.sum(this.closedByVhost, 'vhost');
  }

  trafficByProtocol(): Map<string, Traffic> {
    return this.sum(this.closedByProtocol, 'protocol');
  }

  private sum<Field extends 'vhost' | 'protocol'>(
    closed: Map<Session['connection'][Field], Traffic>,
    field: Field,
  ): typeof closed {
    const sums: typeof closed = new Map();
    for (const [key, traffic] of closed) addTo(sums, key, traffic);
    for (const { connection, traffic } of this.open) addTo(sums, connection[field], traffic);
    return sums;
  }
}
