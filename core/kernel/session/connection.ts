import type {
  Client,
  Connection,
  ConnectRequest,
  Logger,
  Peer,
  User,
} from '../../contracts/index.js';
import { BrokerError } from '../../message/errors.js';
import type { Table } from '../../message/field-table.js';
import type { FlowControl } from '../runtime/flow-control.js';
import { NO_ARGUMENTS } from '../topology/records.js';
import type { KernelVhost } from '../topology/vhost.js';
import type { Connections } from './connections.js';
import type { Permissions } from './permissions.js';
import type { KernelSession } from './session.js';
import { WaitList } from './wait-list.js';

/** The scope of the plugin that has accepted a connection. */
export interface ConnectionOwner {
  readonly ended: boolean;
}

/** A client that has logged in to a vhost, over any protocol. */
export class KernelConnection implements Connection {
  readonly protocol: string;
  readonly peer: Peer;
  readonly user: User;
  readonly client: Client;
  readonly properties: Table;
  readonly connectedAt = Date.now();
  readonly sessions = new Set<KernelSession>();
  /** The subscriptions that wait for the client to read what it has been sent. */
  readonly waitingForClient = new WaitList();
  /** The client has published during an alarm, and waits. */
  blocked = false;
  /** Resolves when a slow destination that the client has written to has caught up. */
  backPressure: Promise<void> | undefined = undefined;
  private closed = false;
  private closing = Promise.resolve();
  /** Resumes each publish that is in `waitForFlow`. */
  private waitingPublishes: Set<() => void> | undefined;

  constructor(
    request: ConnectRequest,
    readonly vhost: KernelVhost,
    readonly owner: ConnectionOwner,
    readonly permissions: Permissions,
    private readonly connections: Connections,
    private readonly flow: FlowControl,
    private readonly log: Logger,
  ) {
    this.protocol = request.protocol;
    this.peer = request.peer;
    this.user = request.user;
    this.client = request.client;
    this.properties = request.properties ?? NO_ARGUMENTS;
  }

  get name(): string {
    const { address, port, localAddress, localPort } = this.peer;
    return `${address}:${port} -> ${localAddress}:${localPort}`;
  }

  openSession(number = 1): KernelSession {
    if (this.closed) throw new BrokerError('connection-forced', 'the connection is closed');
    const session = this.connections.openSession(this, number);
    this.sessions.add(session);
    return session;
  }

  sessionClosed(session: KernelSession): void {
    this.sessions.delete(session);
    this.connections.sessionClosed(session);
  }

  drained(): void {
    this.waitingForClient.wake();
  }

  /** Cancels the subscriptions to queues that the user may no longer read. */
  recheckSubscriptions(): void {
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
  async waitForFlow(): Promise<void> {
    while ((this.flow.paused || this.backPressure) && !this.closed) {
      this.reportAlarm(this.flow.alarms[0]);
      await this.nextFlowChange();
    }
    this.reportAlarm(undefined);
  }

  close(reason?: BrokerError): Promise<void> {
    if (this.closed) return this.closing;
    this.closed = true;
    this.closing = this.connections.remove(this);
    // If they went on waiting, the messages of departed clients could keep a memory alarm raised.
    for (const resume of this.waitingPublishes ?? []) resume();
    try {
      if (reason) this.client.closed(reason);
    } catch (err) {
      this.log.error({ err, connection: this.name }, 'a protocol failed to hang up');
    }
    return this.closing;
  }

  private async nextFlowChange(): Promise<void> {
    const { backPressure } = this;
    const { promise, resolve } = this.flow.nextChange();
    void backPressure?.then(() => {
      if (this.backPressure === backPressure) this.backPressure = undefined;
      resolve();
    });
    this.waitingPublishes ??= new Set();
    this.waitingPublishes.add(resolve);
    await promise;
    this.waitingPublishes.delete(resolve);
  }

  private reportAlarm(alarm: string | undefined): void {
    if (this.closed || this.blocked === (alarm !== undefined)) return;
    this.blocked = !this.blocked;
    this.client.blocked?.(alarm);
  }
}
