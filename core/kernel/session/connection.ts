import type { User } from '../../contracts/auth.js';
import type { Peer } from '../../contracts/protocol.js';
import type { Client, Connection, ConnectRequest } from '../../contracts/session.js';
import { BrokerError } from '../../message/errors.js';
import type { Table } from '../../message/field-table.js';
import type { Scope } from '../lifecycle/scope.js';
import { NO_ARGUMENTS } from '../topology/records.js';
import type { LiveVhost } from '../topology/vhost.js';
import type { Connections } from './connections.js';
import { sessionExcess } from './limits.js';
import { Permissions } from './permissions.js';
import { LiveSession } from './session.js';
import { Starved } from './wait-list.js';

export class LiveConnection implements Connection {
  readonly protocol: string;
  readonly peer: Peer;
  readonly user: User;
  readonly client: Client;
  readonly properties: Table;
  readonly connectedAt = Date.now();
  readonly sessions = new Set<LiveSession>();
  readonly permissions: Permissions;
  /** Subscriptions that were passed over because the client was congested. */
  readonly starved = new Starved();
  /** The client has published during an alarm, and waits. */
  blocked = false;
  /** Resolves when a slow destination that the client has written to has caught up. */
  backPressure: Promise<void> | undefined = undefined;
  private closed = false;
  private closing = Promise.resolve();
  /** What resumes each publish that waits for the flow. */
  private waiting: Set<() => void> | undefined;

  constructor(
    readonly kernel: Connections,
    readonly vhost: LiveVhost,
    request: ConnectRequest,
    readonly scope: Scope,
  ) {
    this.protocol = request.protocol;
    this.peer = request.peer;
    this.user = request.user;
    this.client = request.client;
    this.properties = request.properties ?? NO_ARGUMENTS;
    this.permissions = new Permissions(kernel.access, this.user, vhost, request.variables);
  }

  get name(): string {
    const { address, port, localAddress, localPort } = this.peer;
    return `${address}:${port} -> ${localAddress}:${localPort}`;
  }

  openSession(number = 1): LiveSession {
    if (this.closed) throw new BrokerError('connection-forced', 'the connection is closed');
    const excess = sessionExcess(this);
    if (excess) throw new BrokerError('not-allowed', excess);
    const session = new LiveSession(this, number);
    this.sessions.add(session);
    this.kernel.tally.sessionOpened(session);
    return session;
  }

  drained(): void {
    this.starved.wake();
  }

  /** Cancels the subscriptions to queues that the user may no longer read. */
  reviewSubscriptions(): void {
    for (const session of this.sessions) {
      for (const subscription of session.subscriptions.values()) {
        session.topology
          .readableQueue(subscription.queue.name)
          .catch((refusal) => subscription.revoke(refusal))
          .catch((error) => session.fail(error));
      }
    }
  }

  /** Resolves when the client may publish again. Only a client that publishes hears of an alarm. */
  async awaitFlow(): Promise<void> {
    const { flow } = this.kernel;
    while ((flow.paused || this.backPressure) && !this.closed) {
      this.announce(flow.alarms[0]);
      await this.nextFlowChange();
    }
    this.announce(undefined);
  }

  close(reason?: BrokerError): Promise<void> {
    if (this.closed) return this.closing;
    this.closed = true;
    this.closing = this.end();
    for (const resume of this.waiting ?? []) resume();
    try {
      if (reason) this.client.closed(reason);
    } catch (err) {
      this.kernel.log.error({ err, connection: this.name }, 'a protocol failed to hang up');
    }
    return this.closing;
  }

  /** A close ends the wait too, or the messages of departed clients could keep a memory alarm up. */
  private async nextFlowChange(): Promise<void> {
    const { backPressure } = this;
    const { promise, resolve } = this.kernel.flow.nextChange();
    void backPressure?.then(() => {
      if (this.backPressure === backPressure) this.backPressure = undefined;
      resolve();
    });
    this.waiting ??= new Set();
    this.waiting.add(resolve);
    await promise;
    this.waiting.delete(resolve);
  }

  private announce(alarm: string | undefined): void {
    if (this.closed || this.blocked === (alarm !== undefined)) return;
    this.blocked = !this.blocked;
    this.client.blocked?.(alarm);
  }

  private async end(): Promise<void> {
    const { kernel, vhost } = this;
    const owned = [...(vhost.connections.get(this) ?? [])];
    const wasOpen = kernel.open.delete(this);
    if (wasOpen) kernel.tally.churn.connectionsClosed++;
    vhost.connections.delete(this);
    const results = await Promise.allSettled([
      ...[...this.sessions].map((session) => session.close()),
      ...owned.map((queue) => (queue.deleted ? 0 : vhost.deleteQueue(queue.name))),
    ]);
    for (const result of results) {
      if (result.status === 'rejected') kernel.log.error({ err: result.reason }, 'closing failed');
    }
    if (wasOpen) kernel.hooks.disconnect?.call(this);
    kernel.log.debug({ connection: this.name }, 'disconnected');
  }
}
