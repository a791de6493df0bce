import { setTimeout as sleep } from 'node:timers/promises';
import type { Clock, Message, PluginContext, State, Vhost } from 'warrenmq';
import { withLevelKey } from '../mapping/compose.js';
import type { DottedFilters } from '../mapping/dotted-filters.js';
import { annotate, notesOf } from '../mapping/notes.js';
import { Journal } from './journal.js';
import { restore } from './restore.js';
import { Retained } from './retained.js';
import type { MqttSession, SessionRecord } from './session.js';

const DOUBT_POLL = 100;

/** All that MQTT keeps for one vhost. */
export class Realm {
  readonly journal: Journal;
  readonly retained: Retained;
  /** For delays and expiry intervals. Its tasks lapse once another node has taken over. */
  readonly monotonicClock: Clock;
  /** By client id. */
  readonly sessions = new Map<string, MqttSession>();
  /** Resolves once what was stored is back in memory. */
  readonly ready: Promise<void>;
  /** The members of each shared subscription, by its queue. */
  private readonly groups = new Map<string, Set<MqttSession>>();
  private readonly turns = new Map<string, Promise<unknown>>();
  private abandoned = false;
  private closing = false;

  constructor(
    readonly ctx: PluginContext,
    readonly vhost: Vhost,
    readonly exchange: string,
    readonly records: State<SessionRecord>,
    readonly dottedFilters: DottedFilters,
  ) {
    this.journal = new Journal(ctx, vhost);
    this.monotonicClock = this.untilAbandoned(ctx.monotonicClock);
    this.retained = new Retained(this.journal, this.untilAbandoned(ctx.clock));
    this.ready = this.journal.ledger.restored.then(() => restore(this));
    this.background(this.ready);
  }

  /** Converts a monotonic time to the wall time that is stored. */
  toWallTime(time: number): number {
    return time - this.monotonicClock.now() + this.ctx.clock.now();
  }

  /** Converts a stored wall time to a monotonic one. */
  fromWallTime(time: number): number {
    return time - this.ctx.clock.now() + this.monotonicClock.now();
  }

  /** Runs the changes to the session of one client id one after another. */
  inTurn<Result>(clientId: string, work: () => Promise<Result>): Promise<Result> {
    const result = (this.turns.get(clientId) ?? this.ready).then(work);
    const finish = (): void => {
      if (this.turns.get(clientId) === turn) this.turns.delete(clientId);
    };
    const turn = result.then(finish, finish);
    this.turns.set(clientId, turn);
    return result;
  }

  /** The journal has left this node, so the clients have to connect again. */
  abandon(): void {
    this.abandoned = true;
    for (const { occupant } of this.sessions.values()) occupant?.dismiss();
  }

  /**
   * Whether the sessions are still this node's to end or to put away. One that has lost touch with
   * its cluster waits until it knows, as their clients may have taken them up on another.
   */
  async isStillHere(): Promise<boolean> {
    const { peers, node } = this.ctx;
    while (!this.abandoned) {
      if (peers.nodes().some(({ name, reachable }) => reachable && name === node.name)) return true;
      if (this.closing) break;
      await sleep(DOUBT_POLL);
    }
    return false;
  }

  /** Resolves when no session is being changed. */
  async close(): Promise<void> {
    this.closing = true;
    while (this.turns.size > 0) await Promise.all(this.turns.values());
  }

  /** Lets work go on that no client waits for. */
  background(work: Promise<unknown>): void {
    work.catch((err) => this.report(err));
  }

  /** Logs the failure of work that no client waits for. */
  readonly report = (err: unknown): void => {
    if (this.vhost.deleted) return;
    this.ctx.log.error({ err, vhost: this.vhost.name }, 'the MQTT state cannot be updated');
  };

  joinGroup(queue: string, session: MqttSession): void {
    this.groups.set(queue, (this.groups.get(queue) ?? new Set()).add(session));
  }

  /** The queue of a shared subscription goes with its last member. */
  async leaveGroup(queue: string, session: MqttSession): Promise<void> {
    const members = this.groups.get(queue);
    if (!members?.delete(session) || members.size > 0) return;
    this.groups.delete(queue);
    await this.vhost.deleteQueue(queue);
  }

  /** Publishes a will whose client was allowed to when it left. Its expiry counts from now. */
  publishWill(will: Message): void {
    const { ttl } = will;
    const expiresAt = ttl === Infinity ? undefined : this.ctx.clock.now() + ttl;
    const message = withLevelKey(annotate(will, { expiresAt }));
    try {
      this.vhost.publish(message);
      if (notesOf(message).retain) this.retained.keep(message);
    } catch (err) {
      this.ctx.log.warn({ err, vhost: this.vhost.name }, 'a will cannot be published');
    }
  }

  private untilAbandoned(clock: Clock): Clock {
    return {
      now: () => clock.now(),
      at: (time, task) => clock.at(time, () => this.abandoned || task()),
    };
  }
}
