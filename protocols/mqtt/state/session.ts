import type { Message, Timer } from 'warrenmq';
import { NEVER } from '../options.js';
import { FORMAT } from './journal.js';
import { PacketIds } from './packet-ids.js';
import { Qos2 } from './qos2.js';
import type { Realm } from './realm.js';
import { Subscriptions } from './subscriptions.js';

/** What is stored of a session that outlives its connection, under its id. */
export interface SessionRecord {
  readonly format: number;
  /** The id of the vhost. */
  readonly vhost: string;
  readonly clientId: string;
  /** In seconds. */
  readonly expiry: number;
  /** The wall time at which its client left; absent while one is connected. */
  readonly leftAt?: number | undefined;
}

/** The connection that a session is in use by. */
export interface Occupant {
  /** Another connection has come with the same client id. */
  evict(): void;
  /** The session has moved to another node. */
  dismiss(): void;
}

/**
 * What MQTT calls a session: the state of one client id, which can outlive a connection. The times
 * that its methods take are monotonic.
 */
export class MqttSession {
  readonly subscriptions = new Subscriptions(this);
  occupant: Occupant | undefined;
  private ids: PacketIds | undefined;
  private exchanges: Qos2 | undefined;
  private expiry: Timer | undefined;
  private will: { message: Message; position: number; timer: Timer } | undefined;

  constructor(
    readonly realm: Realm,
    readonly id: string,
    readonly clientId: string,
    readonly durable: boolean,
  ) {}

  get packetIds(): PacketIds {
    const { id, durable, realm } = this;
    this.ids ??= new PacketIds(id, durable ? realm.journal : undefined, realm.report);
    return this.ids;
  }

  get qos2(): Qos2 {
    this.exchanges ??= new Qos2(this.id, this.durable ? this.realm.journal : undefined);
    return this.exchanges;
  }

  /** The same, without making it for a session that has never used QoS 2. */
  get qos2IfUsed(): Qos2 | undefined {
    return this.exchanges;
  }

  /** A client has connected, in time to stop the expiry and a will that waits. */
  async enter(occupant: Occupant, expiry: number): Promise<void> {
    this.occupant = occupant;
    this.expiry?.cancel();
    this.dropWill();
    if (this.durable) await Promise.all([this.store(expiry), this.realm.journal.sync()]);
  }

  /** The client has gone. */
  async leave(expiry: number, leftAt: number): Promise<void> {
    this.occupant = undefined;
    if (await this.realm.isStillHere()) await this.putAway(expiry, leftAt);
  }

  /** The session ends `expiry` seconds after `leftAt`. */
  async putAway(expiry: number, leftAt: number): Promise<void> {
    if (expiry === 0) return this.end();
    this.expireAfter(expiry, leftAt);
    await this.store(expiry, this.realm.toWallTime(leftAt));
  }

  expireAfter(expiry: number, leftAt: number): void {
    const { realm } = this;
    if (expiry === NEVER) return;
    const expire = async (): Promise<void> => {
      const unused = !this.occupant && realm.sessions.get(this.clientId) === this;
      if (unused && (await realm.isStillHere())) await this.end();
    };
    this.expiry = realm.monotonicClock.at(leftAt + expiry * 1000, () => {
      realm.background(realm.inTurn(this.clientId, expire));
    });
  }

  /** Holds a will until it is due or the session ends. One that is restored has a position. */
  holdWill(message: Message, dueAt: number, stored?: number): void {
    const { realm } = this;
    const entry = { kind: 'will', session: this.id, dueAt: realm.toWallTime(dueAt) } as const;
    const position = stored ?? realm.journal.append(entry, message);
    this.will = { message, position, timer: realm.monotonicClock.at(dueAt, () => this.sendWill()) };
  }

  async end(): Promise<void> {
    const { realm } = this;
    realm.sessions.delete(this.clientId);
    this.expiry?.cancel();
    this.exchanges?.clear();
    this.ids?.clear();
    const cleared = this.subscriptions.clear();
    const forgotten = this.durable ? realm.records.delete(this.id) : undefined;
    this.sendWill();
    await Promise.all([cleared, forgotten]);
  }

  private sendWill(): void {
    const { will, realm } = this;
    if (!will) return;
    realm.journal.ledger.atomically(() => {
      this.dropWill();
      realm.publishWill(will.message);
    });
  }

  private dropWill(): void {
    if (!this.will) return;
    this.will.timer.cancel();
    this.realm.journal.ledger.remove(this.will.position);
    this.will = undefined;
  }

  private store(expiry: number, leftAt?: number): Promise<void> {
    const { realm, clientId } = this;
    const record = { format: FORMAT, vhost: realm.vhost.id, clientId, expiry, leftAt };
    return realm.records.set(this.id, record);
  }
}
