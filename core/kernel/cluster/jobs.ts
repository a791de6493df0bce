import { waitAtMost } from '../../collections/paced.js';
import type {
  FailingJob,
  Job,
  JobDefinition,
  JobStatus,
  Logger,
  NodeInfo,
} from '../../contracts/index.js';
import { BrokerError, invalid } from '../../message/errors.js';
import { Clocks } from '../runtime/clocks.js';
import type { ClusterView } from '../runtime/cluster-view.js';
import { CLUSTER, inject, LOGGER, NODE, perBroker } from '../runtime/injection.js';
import { StartingRuns } from '../runtime/starting-runs.js';
import { MAIN_LOG } from '../store/logs.js';
import type { KernelResource } from '../topology/resource.js';
import { JobRunner } from './job-runner.js';
import { KernelPeers } from './peers.js';

/** The scope of the plugin that has added a job. */
export interface JobOwner {
  readonly plugin: string;
  readonly log: Logger;
  readonly ended: boolean;
}

interface Entry {
  readonly key: string;
  readonly owner: JobOwner;
  readonly runner: JobRunner;
  /** The log of the resource that it runs beside. */
  readonly log: string | undefined;
  readonly isParameter: boolean;
}

/** A job as it is added: by a plugin, or by the kernel for one of that plugin's parameters. */
type AddedJob = JobDefinition & { readonly isParameter?: boolean };

const WORST_FIRST: JobStatus['state'][] = ['failed', 'stopping', 'starting', 'running'];

/** The name of a job on all nodes. */
export const jobKey = ({ plugin }: JobOwner, name: string): string => `${plugin} ${name}`;

/**
 * The plugins' jobs, and where they run. A singleton belongs to one of the cluster's logs, and runs
 * on the node that holds that log. So it needs no lease of its own, and moves as queues do.
 */
@perBroker()
export class Jobs {
  private readonly entries = new Map<string, Entry>();
  private readonly readyOwners = new Set<JobOwner>();
  private readonly heldLogs = new Set<string>();
  private hasLease = true;

  constructor(
    @inject(CLUSTER) private readonly cluster: ClusterView,
    @inject(KernelPeers) private readonly peers: KernelPeers,
    @inject(StartingRuns) private readonly starting: StartingRuns,
    @inject(Clocks) private readonly clocks: Clocks,
    @inject(NODE) private readonly node: NodeInfo,
    @inject(LOGGER) private readonly log: Logger,
  ) {
    const { answer } = peers.for('core');
    answer('job-statuses', (keys: string[]) => keys.map((key) => this.localStatus(key) ?? null));
    answer('job-failures', () => this.localFailures());
    answer('job-restart', (key: string) => this.restartLocally(key));
  }

  add(owner: JobOwner, name: string, given: AddedJob): Job {
    const key = jobKey(owner, name);
    // A copy, so that a handle can tell its own job from a later one with the same definition.
    const definition: JobDefinition = {
      singleton: given.singleton === true,
      start: (run) => this.starting.track(owner, run, () => given.start(run)),
    };
    const runner = owner.ended ? undefined : this.runnerOf(owner, name, given);
    if (runner?.definition) throw invalid(`plugin '${owner.plugin}' has a job '${name}' already`);
    if (runner) runner.definition = definition;
    runner?.update();
    return {
      status: async () => (await this.statuses([key]))[0]!,
      restart: () => this.restart(key),
      stop: async () => {
        if (runner?.definition !== definition) return;
        runner.definition = undefined;
        runner.update();
        await runner.idle;
        if (!runner.definition && this.entries.get(key)?.runner === runner)
          this.entries.delete(key);
      },
    };
  }

  /** Lets a plugin's jobs run. */
  ready(owner: JobOwner): void {
    if (!owner.ended) this.readyOwners.add(owner);
    this.update((entry) => entry.owner === owner);
  }

  /** Stops the jobs of one plugin or, by default, of all. */
  async stop(owner?: JobOwner): Promise<void> {
    if (owner) this.readyOwners.delete(owner);
    else this.readyOwners.clear();
    const isChosen = (entry: Entry): boolean => !owner || entry.owner === owner;
    await this.untilIdle(this.update(isChosen));
    for (const entry of this.entries.values()) if (isChosen(entry)) this.entries.delete(entry.key);
  }

  /** Stops a plugin's jobs. After a call of the returned function, `ready` starts them again. */
  async suspend(owner: JobOwner): Promise<() => void> {
    const own = [...this.entries.values()].filter((entry) => entry.owner === owner);
    await this.stop(owner);
    return () => {
      // A job that was removed meanwhile may have been added again, and that one must stay.
      for (const entry of own) if (entry.runner.definition) this.entries.set(entry.key, entry);
    };
  }

  logOpened(log: string): void {
    this.heldLogs.add(log);
    this.update((entry) => this.belongsTo(log, entry));
  }

  /** Stops the log's singletons, and resolves when another node may start them. */
  logLeaving(log: string): Promise<void> {
    this.heldLogs.delete(log);
    return this.untilIdle(this.update((entry) => this.belongsTo(log, entry)));
  }

  leaseChanged(valid: boolean): void {
    this.hasLease = valid;
    this.update(() => true);
  }

  async statuses(keys: readonly string[]): Promise<JobStatus[]> {
    if (keys.length === 0) return [];
    const remote = await this.peers.for('core').gather<(JobStatus | null)[]>('job-statuses', keys);
    return keys.map((key, index) => {
      const all = [this.localStatus(key), ...remote.map((statuses) => statuses[index])];
      const [worst] = WORST_FIRST.flatMap((state) => all.find((one) => one?.state === state) ?? []);
      return worst ?? { state: 'waiting', node: null, error: this.whyWaiting(key) };
    });
  }

  /** The failing jobs of all nodes, without those of parameters. */
  async failures(): Promise<FailingJob[]> {
    const remote = await this.peers.for('core').gather<FailingJob[]>('job-failures');
    return this.localFailures().concat(...remote);
  }

  async restart(key: string): Promise<void> {
    const here = this.restartLocally(key);
    const elsewhere = await this.peers.for('core').gather<boolean>('job-restart', key);
    if (here || elsewhere.includes(true)) return;
    throw new BrokerError('unavailable', `it cannot be restarted: ${this.whyWaiting(key)}`);
  }

  private runnerOf(
    owner: JobOwner,
    name: string,
    { beside, isParameter = false }: AddedJob,
  ): JobRunner {
    const key = jobKey(owner, name);
    const existing = this.entries.get(key);
    if (existing?.owner === owner) return existing.runner;
    const mayRun = ({ singleton }: JobDefinition): boolean =>
      this.readyOwners.has(owner) && (!singleton || this.holds(key));
    const runner = new JobRunner(name, undefined, mayRun, this.clocks.monotonic, owner.log);
    const log = (beside as KernelResource | undefined)?.log;
    this.entries.set(key, { key, owner, runner, log, isParameter });
    return runner;
  }

  private logOf(key: string): string {
    return this.entries.get(key)?.log ?? this.cluster.placeJob?.(key) ?? MAIN_LOG;
  }

  private holds(key: string): boolean {
    return !this.cluster.clustered || (this.hasLease && this.heldLogs.has(this.logOf(key)));
  }

  private belongsTo(log: string, { key, runner }: Entry): boolean {
    // A job that is removed may still be stopping.
    return runner.definition?.singleton !== false && this.logOf(key) === log;
  }

  private update(isChosen: (entry: Entry) => boolean): Entry[] {
    const chosen = [...this.entries.values()].filter(isChosen);
    for (const { runner } of chosen) runner.update();
    return chosen;
  }

  /** A job that hangs must not keep a plugin from being disabled, or queues from moving. */
  private async untilIdle(entries: readonly Entry[]): Promise<void> {
    if (entries.length === 0) return;
    const busy = new Set(entries);
    const idle = entries.map((entry) => entry.runner.idle.then(() => busy.delete(entry)));
    await waitAtMost(this.node.limits.setupTimeout, Promise.all(idle));
    for (const { key } of busy) this.log.error({ job: key }, 'a job did not stop in time');
  }

  private localStatus(key: string): JobStatus | undefined {
    const status = this.entries.get(key)?.runner.status;
    return status && { state: status.state, node: this.node.name, error: status.error };
  }

  private localFailures(): FailingJob[] {
    return [...this.entries.values()].flatMap(({ owner: { plugin }, runner, isParameter }) => {
      const { state, error } = runner.status ?? {};
      if (isParameter || state !== 'failed') return [];
      return { plugin, name: runner.name, node: this.node.name, error: error! };
    });
  }

  private restartLocally(key: string): boolean {
    const runner = this.entries.get(key)?.runner;
    runner?.restart();
    return runner?.status !== undefined;
  }

  private whyWaiting(key: string): string {
    const entry = this.entries.get(key);
    if (!entry?.runner.definition) return 'it has been stopped';
    if (!this.readyOwners.has(entry.owner)) return 'the broker is not ready';
    if (!this.hasLease) return 'this node has lost touch with its cluster';
    const holder = this.cluster.holderOf(this.logOf(key));
    if (holder === undefined || holder === this.node.name) return 'it is moving to another node';
    return `node '${holder}' does not run it; is plugin '${entry.owner.plugin}' enabled there?`;
  }
}
