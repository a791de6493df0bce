import { setTimeout as sleep } from 'node:timers/promises';
import { BrokerError, type PluginContext } from 'warrenmq';
import type { Roster } from '../../storage-postgres/index.js';
import { TICKS_PER_LEASE } from '../options.js';
import { Lease } from './lease.js';
import { Silence } from './silence.js';
import type { Node, Status } from './status.js';

const NO_CHANGES = Number.MAX_SAFE_INTEGER;

/** This node's place among the members, and its part in removing those that have died. */
export class Membership {
  readonly lease: Lease;
  readonly status: Status;
  /** The others have removed it, and it has to join again. */
  expelled = false;
  private readonly silence = new Silence();

  constructor(
    private readonly ctx: PluginContext,
    private readonly roster: Roster<Status>,
    lease: number,
  ) {
    const { version } = ctx.node;
    const untroubled = { drained: false, isolated: false, unreachable: [], alarms: [] };
    this.status = { phase: 'starting', ...untroubled, lease, version };
    this.lease = new Lease(lease);
  }

  get id(): number | null {
    return this.roster.self;
  }

  /**
   * Joins, and returns whether no other node is a member. Nodes start one after another, so that
   * only the first gives a new cluster its vhost and its user.
   */
  async join(): Promise<boolean> {
    const { roster, status } = this;
    const { name } = this.ctx.node;
    const isStarting = (one: Node): boolean => one.status.phase === 'starting';
    for (let twin: Node | undefined; ; await sleep(status.lease / TICKS_PER_LEASE / 2)) {
      const { members } = await roster.look(NO_CHANGES);
      const earlier = twin;
      twin = members.find((one) => one.name === name);
      if (twin && twin.id === earlier?.id && twin.beat > earlier.beat) {
        const reason = `a node named '${name}' is running in this cluster; give each its own with -n`;
        throw new BrokerError('invalid-config', reason);
      }
      if (twin && !earlier) this.ctx.log.info('waiting for the lease of an earlier run to end');
      await this.expel(this.silence.observe(members));
      if (twin || members.some(isStarting) || !(await roster.join(name, status))) continue;
      const older = (await roster.look(NO_CHANGES)).members.filter(({ id }) => id < this.id!);
      if (!older.some(isStarting)) return older.length === 0;
      await roster.leave();
    }
  }

  /** Comes back under a new id. `catchUp` runs before the lease is good again. */
  async rejoin(catchUp: () => Promise<void>): Promise<void> {
    if (!(await this.roster.join(this.ctx.node.name, this.status))) {
      throw new BrokerError('unavailable', 'another node has joined under its name');
    }
    await catchUp();
    this.expelled = false;
  }

  async renew(applied: number): Promise<void> {
    const { lease, id } = this;
    const sentAt = performance.now();
    if (this.expelled) return;
    const renewed = await this.roster.renew(applied, this.status);
    if (id !== this.id || this.expelled) return;
    if (!lease.valid) this.silence.forgive();
    if (renewed) lease.extend(sentAt);
    else this.noteExpulsion();
  }

  /** Expels the members that have been silent for too long, and returns whether there were any. */
  async judge(members: readonly Node[]): Promise<boolean> {
    if (!members.some(({ id }) => id === this.id)) this.noteExpulsion();
    const silent = this.silence.observe(members.filter(({ id }) => id !== this.id));
    if (!this.lease.valid) return false;
    await this.expel(silent);
    return silent.length > 0;
  }

  async leave(): Promise<void> {
    this.lease.revoke();
    if (this.id !== null) await this.roster.leave();
  }

  private noteExpulsion(): void {
    if (!this.expelled) this.ctx.log.warn('the other nodes have taken over from this one');
    this.expelled = true;
    this.lease.revoke();
  }

  private async expel(silent: readonly Node[]): Promise<void> {
    for (const one of silent) {
      if (!(await this.roster.expel(one))) continue;
      this.ctx.log.warn(`node '${one.name}' has not renewed its lease, and is out of the cluster`);
    }
  }
}
