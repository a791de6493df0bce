import { waitAtMost } from '../../collections/paced.js';
import type { Registries } from '../registry/registries.js';
import type { ClusterView } from '../runtime/cluster-view.js';

/** How long a login waits for a node that is frozen. Its connections then count as none. */
const ANSWER_TIMEOUT_MS = 2000;
const REFRESH_INTERVAL_MS = 1000;

/** This node's clients. A key names one limit of one user or vhost. */
interface LocalUsage {
  count(key: string): number;
  /** Whether the limit is still set, and binds a client of this node. */
  isBound(key: string): boolean;
}

/** A connection that waits to be admitted. Claims are in one order on all nodes. */
interface Claim {
  readonly keys: readonly string[];
  /** A Lamport time: later than that of every claim which its node has heard of. */
  readonly time: number;
  readonly node: string;
}

const isBefore = (one: Claim, other: Claim): boolean =>
  one.time === other.time ? one.node < other.node : one.time < other.time;

/**
 * What the other nodes use of the limits of users and vhosts. It is asked only about limits that
 * are set, and counts only nodes that can be reached, so the share of a dead node is free at once.
 */
export class ClusterUsage {
  private time = 0;
  private readonly claims = new Set<Claim>();
  /** For each key that is followed, the latest count of each other node. */
  private readonly followed = new Map<string, Map<string, number>>();
  private readonly unreported = new Set<string>();
  private timer: NodeJS.Timeout | undefined;

  constructor(
    private readonly cluster: Pick<ClusterView, 'nodes' | 'ask'>,
    answers: Registries['answers'],
    private readonly nodeName: string,
    private readonly local: LocalUsage,
  ) {
    const answer = <Input>(question: string, reply: (input: Input) => unknown): unknown =>
      answers.add(question, reply, 'core');
    answer<Claim>('core/usage-claim', (claim) => {
      this.time = Math.max(this.time, claim.time);
      const earlier = [...this.claims].filter((own) => isBefore(own, claim));
      return claim.keys.map(
        (key) => local.count(key) + earlier.filter(({ keys }) => keys.includes(key)).length,
      );
    });
    answer<string[]>('core/usage', (keys) => keys.map(local.count));
    answer<[string, string, number]>('core/usage-changed', ([from, key, count]) => {
      this.followed.get(key)?.set(from, count);
    });
  }

  /**
   * Calls `admit` with what the other nodes use of each key. That includes their earlier claims, so
   * clients that come to several nodes at once cannot pass a limit together.
   */
  async claim(
    keys: readonly string[],
    admit: (elsewhere: (key: string) => number) => void,
  ): Promise<void> {
    const claim = { keys, time: ++this.time, node: this.nodeName };
    this.claims.add(claim);
    try {
      const answers = [...(await this.ask('core/usage-claim', claim)).values()];
      admit((key) => answers.reduce((sum, counts) => sum + (counts[keys.indexOf(key)] ?? 0), 0));
    } finally {
      this.claims.delete(claim);
    }
  }

  /** Keeps the counts of a key at hand, for a check that cannot wait for an answer. */
  async follow(key: string): Promise<void> {
    if (!this.followed.has(key)) this.followed.set(key, new Map());
    this.timer ??= setInterval(() => this.tick(), REFRESH_INTERVAL_MS).unref();
    await this.refresh([key]);
  }

  elsewhere(key: string): number {
    const counts = this.followed.get(key);
    if (!counts) void this.follow(key);
    return this.others().reduce((sum, name) => sum + (counts?.get(name) ?? 0), 0);
  }

  /** Tells the other nodes this one's count, before the client hears of what has changed it. */
  changed(key: string): void {
    if (this.unreported.has(key)) return;
    this.unreported.add(key);
    queueMicrotask(() => {
      this.unreported.delete(key);
      const report = [this.nodeName, key, this.local.count(key)];
      for (const name of this.others()) {
        this.cluster.ask(name, 'core/usage-changed', report).catch(() => {});
      }
    });
  }

  /** Makes up for the reports that a broken link or a restart has lost. */
  private tick(): void {
    const others = this.others();
    for (const [key, counts] of this.followed) {
      if (!this.local.isBound(key)) this.followed.delete(key);
      for (const name of counts.keys()) if (!others.includes(name)) counts.delete(name);
    }
    if (this.followed.size > 0) void this.refresh([...this.followed.keys()]);
    else {
      clearInterval(this.timer);
      this.timer = undefined;
    }
  }

  private async refresh(keys: readonly string[]): Promise<void> {
    await this.ask('core/usage', keys, (name, counts) => {
      for (const [index, key] of keys.entries()) this.followed.get(key)?.set(name, counts[index]!);
    });
  }

  /** The answers that come in time, by node. */
  private async ask(
    question: string,
    input: unknown,
    answered?: (node: string, counts: number[]) => void,
  ): Promise<Map<string, number[]>> {
    const answers = new Map<string, number[]>();
    const asked = this.others().map(async (name) => {
      const counts = await this.cluster.ask<number[]>(name, question, input);
      answers.set(name, counts);
      answered?.(name, counts);
    });
    await waitAtMost(ANSWER_TIMEOUT_MS, Promise.allSettled(asked));
    return answers;
  }

  private others(): string[] {
    const reachable = this.cluster.nodes().filter((one) => one.reachable);
    return reachable.map(({ name }) => name).filter((name) => name !== this.nodeName);
  }
}
