import { randomUUID } from 'node:crypto';
import {
  type Exchange,
  forEachPaced,
  type PluginContext,
  type Queue,
  Traffic,
  type Vhost,
} from 'warrenmq';
import { type ListenerRow, listeners } from '../routes/listeners.js';

/** How long what the other nodes have said is taken as current, in milliseconds. */
const FRESH = 1000;

type Subject = Vhost | Exchange | Queue;
type Depth = Readonly<Record<'ready' | 'unacked', number>>;

/** How many clients a user has in a vhost. */
export type Tally = Record<'connections' | 'channels' | 'consumers', number> & {
  readonly vhost: string;
  readonly user: string;
};

/** What one node has counted. Resources go by id, and those that it has not used are left out. */
interface Report {
  /** Tells the counts of this run from those before a restart. */
  readonly run: string;
  readonly traffic: Record<string, Readonly<Traffic>>;
  readonly depths: Record<string, Depth>;
  readonly tallies: Tally[];
  readonly listeners: ListenerRow[];
}

const EMPTY: Depth = { ready: 0, unacked: 0 };

/** The counts of the whole broker: those of this node, and what the others last said of theirs. */
export class Survey {
  private readonly run = randomUUID();
  /** By run. That of a node which has gone is kept, so that no count falls. */
  private readonly traffic = new WeakMap<Subject, Map<string, Readonly<Traffic>>>();
  private reports: readonly Report[] = [];
  private latest: Promise<void> | undefined;
  private staleAt = 0;

  constructor(private readonly ctx: PluginContext) {
    ctx.peers.answer('management/survey', () => this.report());
  }

  get listeners(): ListenerRow[] {
    return listeners(this.ctx).concat(...this.reports.map((report) => report.listeners));
  }

  async tallies(): Promise<Tally[]> {
    return (await this.ownTallies()).concat(...this.reports.map(({ tallies }) => tallies));
  }

  async refresh(): Promise<void> {
    if (this.reports.length === 0 && this.ctx.peers.nodes().length === 1) return;
    if (performance.now() >= this.staleAt) {
      this.staleAt = Infinity;
      this.latest = this.ask().finally(() => {
        this.staleAt = performance.now() + FRESH;
      });
    }
    await this.latest;
  }

  /** Adds the counts of the other nodes to those of this one. */
  trafficOf(subject: Subject, own: Readonly<Traffic> = new Traffic()): Readonly<Traffic> {
    const others = this.traffic.get(subject);
    if (!others) return own;
    return [own, ...others.values()].reduce<Traffic>((sum, one) => sum.add(one), new Traffic());
  }

  /** A queue that is out of service is empty. */
  async depthOf(queue: Queue): Promise<Depth> {
    if (!this.holds(queue)) {
      return this.reports.find(({ depths }) => depths[queue.id])?.depths[queue.id] ?? EMPTY;
    }
    try {
      return await queue.backend.stats();
    } catch {
      return EMPTY;
    }
  }

  private holds(queue: Queue): boolean {
    return this.ctx.peers.holder(queue) === this.ctx.node.name;
  }

  private *subjects(): Iterable<Subject> {
    for (const vhost of [...this.ctx.vhosts]) {
      yield vhost;
      yield* vhost.exchanges.values();
      yield* vhost.queues.values();
    }
  }

  private async ask(): Promise<void> {
    const reports = await this.ctx.peers.gather<Report>('management/survey');
    await forEachPaced(this.subjects(), (subject) => {
      for (const { run, traffic } of reports) {
        const counts = traffic[keyOf(subject)];
        if (counts)
          this.traffic.set(subject, (this.traffic.get(subject) ?? new Map()).set(run, counts));
      }
    });
    this.reports = reports;
  }

  private async report(): Promise<Report> {
    const { ctx, run } = this;
    const byVhost = ctx.statistics.trafficByVhost();
    const traffic: Report['traffic'] = {};
    const depths: Report['depths'] = {};
    await forEachPaced(this.subjects(), async (subject) => {
      const counts = subject.kind === 'vhost' ? byVhost.get(subject) : subject.traffic;
      if (counts && Object.values(counts).some(Boolean)) traffic[keyOf(subject)] = counts;
      if (subject.kind !== 'queue' || !this.holds(subject)) return;
      const { ready, unacked } = await this.depthOf(subject);
      if (ready + unacked > 0) depths[subject.id] = { ready, unacked };
    });
    return { run, traffic, depths, tallies: await this.ownTallies(), listeners: listeners(ctx) };
  }

  private async ownTallies(): Promise<Tally[]> {
    const tallies = new Map<string, Tally>();
    await forEachPaced(this.ctx.connections, ({ vhost, user, sessions }) => {
      const key = vhost.id + user.name;
      const none = {
        vhost: vhost.name,
        user: user.name,
        connections: 0,
        channels: 0,
        consumers: 0,
      };
      const tally = tallies.get(key) ?? none;
      tallies.set(key, tally);
      tally.connections++;
      tally.channels += sessions.size;
      for (const { subscriptions } of sessions) {
        for (const { queue } of subscriptions.values()) if (!queue.hidden) tally.consumers++;
      }
    });
    return [...tallies.values()];
  }
}

/** The default exchange has the id of its vhost. */
const keyOf = ({ kind, id }: Subject): string => kind[0] + id;
