import { Deferred } from '../../collections/deferred.js';
import type {
  Actor,
  Admission,
  Client,
  Connection,
  ConnectRequest,
  Logger,
  Peer,
  Permission,
  PublishOptions,
  Timer,
  User,
} from '../../contracts/index.js';
import { BrokerError } from '../../message/errors.js';
import type { Table } from '../../message/field-table.js';
import type { Message } from '../../message/message.js';
import type { FlowControl } from '../runtime/flow-control.js';
import { NO_ARGUMENTS } from '../topology/records.js';
import type { KernelVhost } from '../topology/vhost.js';
import { actorOf, connectionName } from './client-events.js';
import type { Connections } from './connections.js';
import type { Permissions } from './permissions.js';
import type { KernelSession } from './session.js';
import { WaitList } from './wait-list.js';

/** What may pass a memory alarm with an admitted body: its headers, and messages ahead of it. */
const ADMISSION_MARGIN_BYTES = 512 * 1024;

/** For a protocol that asks before every frame, only to be held during an alarm. It needs no timer. */
const NOTHING_TO_RESERVE: Admission = { waiting: undefined, grant() {}, end() {} };

const isMemoryAlarm = (alarm: string): boolean => alarm.includes('memory');

/** The scope of the plugin that has accepted a connection. */
export interface ConnectionOwner {
  readonly plugin: string;
  readonly ended: boolean;
}

/** A client that has logged in to a vhost, over any protocol. */
export class KernelConnection implements Connection {
  readonly protocol: string;
  readonly peer: Peer;
  user: User;
  readonly client: Client;
  readonly properties: Table;
  readonly connectedAt = Date.now();
  readonly sessions = new Set<KernelSession>();
  /** The subscriptions that wait for the client to read what it has been sent. */
  readonly waitingForClient = new WaitList(() => !this.client.congested);
  /** The client has published during an alarm, and waits. */
  blocked = false;
  /** Resolves when a slow destination that the client has written to has caught up. */
  backPressure: Promise<void> | undefined = undefined;
  /** Closes the connection when its user's credential runs out. */
  expiry: Timer | undefined = undefined;
  private closed = false;
  private closing = Promise.resolve();
  /** The size of the bodies that are admitted and not yet published, each with its margin. */
  private admittedBytes = 0;
  /** How much of that may still pass a memory alarm. */
  private exemptBytes = 0;
  /** Releases the room of each admitted body. */
  private reservations: Set<() => void> | undefined;
  /** Resumes each publish that is in `waitWhile`. */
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
    return connectionName(this.peer);
  }

  get actor(): Actor {
    return actorOf(this);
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

  updateSecret(secret: string): Promise<void> {
    return this.connections.updateSecret(this, secret);
  }

  require(permission: Permission, kind: 'exchange' | 'queue', name: string): Promise<void> {
    return this.permissions.require(permission, kind, name);
  }

  get accessVersion(): number {
    return this.permissions.version;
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
    try {
      this.client.permissionsChanged?.();
    } catch (err) {
      this.log.error({ err, connection: this.name }, 'a protocol failed to check permissions');
    }
  }

  admit(size: number): Admission {
    const { flow } = this;
    if (size === 0 && !flow.paused) return NOTHING_TO_RESERVE;
    const admission = new BodyAdmission(size, this);
    if (!flow.paused && flow.arrivingBodies.hasRoomFor(size)) admission.grant();
    else void this.admitLater(admission);
    return admission;
  }

  /** Reserves room for a body, until the returned function is called or the connection closes. */
  reserve(size: number): (() => void) | undefined {
    if (this.closed) return undefined;
    const release = this.flow.arrivingBodies.reserve(size);
    this.reservations ??= new Set();
    this.reservations.add(release);
    return () => {
      if (this.reservations?.delete(release)) release();
    };
  }

  /** An admission has been granted or, if `bytes` is negative, has ended. */
  admittedChanged(bytes: number): void {
    this.admittedBytes += bytes;
    this.exemptBytes = Math.min(this.exemptBytes + Math.max(0, bytes), this.admittedBytes);
  }

  /**
   * Resolves when the client may publish this message. One that was admitted passes a memory alarm,
   * as only publishing it can free its memory.
   */
  async waitForFlow({ start, end }: Message, { ignoreAlarms }: PublishOptions): Promise<void> {
    const { flow } = this;
    const size = end - start;
    const ignores = (alarm: string): boolean =>
      ignoreAlarms || (size <= this.exemptBytes && isMemoryAlarm(alarm));
    await this.waitWhile(
      () => flow.pausedDespite(ignores, this.owner.plugin) || this.backPressure !== undefined,
    );
    if (flow.paused) this.exemptBytes = Math.max(0, this.exemptBytes - size);
  }

  close(reason?: BrokerError, actor?: Actor): Promise<void> {
    if (this.closed) return this.closing;
    this.closed = true;
    this.closing = this.connections.remove(this, reason, actor);
    for (const release of this.reservations ?? []) release();
    // If they went on waiting, the messages of departed clients could keep a memory alarm raised.
    for (const resume of this.waitingPublishes ?? []) resume();
    try {
      if (reason) this.client.closed(reason);
    } catch (err) {
      this.log.error({ err, connection: this.name }, 'a protocol failed to hang up');
    }
    return this.closing;
  }

  private async admitLater(admission: BodyAdmission): Promise<void> {
    const { flow } = this;
    while (admission.waiting) {
      await this.waitWhile(() => flow.paused && admission.waiting !== undefined);
      if (this.closed) return admission.end();
      const release = await flow.arrivingBodies.reserveInTurn(admission.size);
      if (!flow.paused) admission.grant();
      release();
    }
  }

  /** Only a client that waits here hears of an alarm. */
  private async waitWhile(mustWait: () => boolean): Promise<void> {
    while (mustWait() && !this.closed) {
      this.reportAlarm(this.flow.alarms[0]);
      // A protocol closes the connection there, if its client has hung up already.
      if (!this.closed) await this.nextFlowChange();
    }
    // Another of its channels may still be blocked.
    if (!this.waitingPublishes?.size) this.reportAlarm(undefined);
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

/** One large body of a connection, from its first frame until it is published. */
class BodyAdmission implements Admission {
  private state: 'requested' | 'granted' | 'ended' = 'requested';
  private decision: Deferred | undefined;
  private release: (() => void) | undefined;

  constructor(
    readonly size: number,
    private readonly connection: KernelConnection,
  ) {}

  get waiting(): Promise<void> | undefined {
    if (this.state !== 'requested') return undefined;
    this.decision ??= new Deferred();
    return this.decision.promise;
  }

  grant(): void {
    if (this.state !== 'requested') return;
    this.state = 'granted';
    this.release = this.connection.reserve(this.size);
    this.connection.admittedChanged(this.size + ADMISSION_MARGIN_BYTES);
    this.decision?.resolve();
  }

  end(): void {
    if (this.state === 'granted') {
      this.connection.admittedChanged(-this.size - ADMISSION_MARGIN_BYTES);
    }
    this.state = 'ended';
    this.release?.();
    this.decision?.resolve();
  }
}
