import { isDeepStrictEqual } from 'node:util';
import type { Job, JobStatus, ParameterComponent, ParameterRow, User } from '../contracts/index.js';
import { type JobOwner, Jobs, jobKey } from '../kernel/cluster/jobs.js';
import type { ParameterRegistrar } from '../kernel/lifecycle/extensions.js';
import { HookTable } from '../kernel/registry/hook-table.js';
import { Registry } from '../kernel/registry/registries.js';
import { inject, perBroker } from '../kernel/runtime/injection.js';
import { AuthChain } from '../kernel/session/auth-chain.js';
import type { KernelVhost } from '../kernel/topology/vhost.js';
import { BrokerError, invalid } from '../message/errors.js';
import { parseInput } from './input.js';
import { isPolicy, LIMITS, type Parameter } from './vhost-settings.js';
import { VhostSettingsStore } from './vhost-settings-store.js';

interface Component {
  readonly definition: ParameterComponent;
  readonly owner: JobOwner;
  /** By the name of the job. */
  readonly running: Map<string, { vhost: KernelVhost; parameter: Parameter; job: Job }>;
}

type ParameterId = Omit<ParameterRow, 'value'>;

const jobName = ({ component, vhost, name }: ParameterId): string =>
  JSON.stringify([component, vhost, name]);

/** The components that plugins own. It keeps a job for each of their parameters. */
@perBroker()
export class ParameterJobs implements ParameterRegistrar {
  private readonly components = new Registry<Component>('parameter component');

  constructor(
    @inject(VhostSettingsStore) private readonly settings: VhostSettingsStore,
    @inject(Jobs) private readonly jobs: Jobs,
    @inject(HookTable) private readonly hooks: HookTable,
    @inject(AuthChain) private readonly auth: AuthChain,
  ) {
    settings.onParameterChange = (vhost, component, name) => this.update(vhost, component, name);
  }

  add(owner: JobOwner, component: string, definition: ParameterComponent): () => void {
    if (isPolicy(component) || component === LIMITS) {
      throw invalid(`the parameter component '${component}' is the broker's own`);
    }
    const running: Component['running'] = new Map();
    const remove = this.components.add(component, { definition, owner, running }, owner.plugin);
    const updateAll = (vhost: KernelVhost): void => {
      for (const parameter of this.settings.of(vhost).parameters) {
        if (parameter.component === component) this.update(vhost, component, parameter.name);
      }
    };
    this.settings.vhosts().forEach(updateAll);
    const untap = this.hooks.tap('topology', owner.plugin, ({ action, kind, subject }) => {
      if (kind === 'vhost' && action === 'deleted') updateAll(subject as KernelVhost);
    });
    return () => {
      for (const { job } of running.values()) void job.stop();
      untap();
      remove();
    };
  }

  owns(component: string): boolean {
    return this.components.get(component) !== undefined;
  }

  ownerOf(component: string): string | undefined {
    return this.components.get(component)?.owner.plugin;
  }

  /** Returns the parameter as it is to be kept, or throws if its component refuses it. */
  async check(vhost: string, parameter: Parameter, user: User | undefined): Promise<Parameter> {
    const { component, name } = parameter;
    const { definition } = this.components.require(component);
    try {
      const value = await this.parse(definition, parameter);
      await definition.check?.({ vhost, name, value, user });
    } catch (error) {
      throw BrokerError.from(error, 'precondition-failed');
    }
    return { ...parameter, setBy: user && this.auth.store(user) };
  }

  /** Adds the status of its job to each row that has one. */
  async withStatus(rows: readonly ParameterRow[]): Promise<(ParameterRow & Partial<JobStatus>)[]> {
    const owned = rows.filter(({ component }) => this.owns(component));
    const statuses = await this.jobs.statuses(owned.map((row) => this.keyOf(row)));
    const statusOf = new Map(owned.map((row, index) => [row, statuses[index]]));
    return rows.map((row) => ({ ...row, ...statusOf.get(row) }));
  }

  restart(id: ParameterId): Promise<void> {
    if (this.owns(id.component)) return this.jobs.restart(this.keyOf(id));
    throw invalid(`no plugin that is enabled runs the component '${id.component}'`);
  }

  private keyOf(id: ParameterId): string {
    return jobKey(this.components.require(id.component).owner, jobName(id));
  }

  private async parse({ schema }: ParameterComponent, parameter: Parameter): Promise<unknown> {
    const { component, name } = parameter;
    // A copy, so that a plugin cannot change what is stored.
    const value = structuredClone(parameter.value);
    if (value === undefined) throw invalid(`${component} '${name}' needs a value`);
    return schema ? parseInput(schema, value, `${component} '${name}'`) : value;
  }

  /** Makes the job of one parameter agree with what is stored. */
  private update(vhost: KernelVhost, component: string, name: string): void {
    if (!this.owns(component)) return;
    const { definition, owner, running } = this.components.require(component);
    const id = jobName({ component, vhost: vhost.name, name });
    const former = running.get(id);
    // A new vhost may have taken the name of a deleted one.
    if (vhost.deleted && former?.vhost !== vhost) return;
    const parameter = vhost.deleted ? undefined : this.settings.of(vhost).get(component, name);
    // Deployment tools set the same value again and again.
    if (former?.vhost === vhost && parameter && isSame(former.parameter, parameter)) return;
    void former?.job.stop();
    running.delete(id);
    if (!parameter) return;
    const job = this.jobs.add(owner, id, {
      singleton: definition.singleton,
      isParameter: true,
      start: async (run) => {
        // A value that was stored while the plugin was off has not been checked.
        const value = await this.parse(definition, parameter);
        const user = parameter.setBy && this.auth.restore(parameter.setBy);
        run.signal.throwIfAborted();
        return definition.start({ ...run, vhost, name, value, user });
      },
    });
    running.set(id, { vhost, parameter, job });
  }
}

const isSame = (one: Parameter, other: Parameter): boolean =>
  isDeepStrictEqual([one.value, one.setBy], [other.value, other.setBy]);
