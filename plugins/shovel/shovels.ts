import {
  type Actor,
  BrokerError,
  type Job,
  type JobRun,
  type JobStatus,
  type JsonObject,
  type ParameterRow,
  type PluginContext,
} from 'warrenmq';
import { assertMayUse } from '../amqp-client/api.js';
import { dynamicSchema, type Settings } from './settings.js';
import { Shovel, type ShovelDefinition, type ShovelRun } from './shovel.js';

const COMPONENT = 'shovel';

type State = 'starting' | 'running' | 'terminated';
type ShovelId = Pick<ShovelDefinition, 'name' | 'vhost'>;

export type StatusRow = JsonObject & { readonly name: string; readonly vhost?: string };

/** The latest run of a shovel on this node. */
interface LatestRun extends ShovelId {
  readonly shovel: Shovel;
  readonly state: State;
  readonly since: number;
}

export const keyOf = ({ vhost, name }: ShovelId): string => JSON.stringify([vhost, name]);
const isProtected = ({ value }: ParameterRow): boolean => Object(value).internal === true;

/** Runs the dynamic and the static shovels as jobs, and knows their status on every node. */
export class Shovels {
  private readonly staticJobs = new Map<string, Job>();
  private readonly latest = new Map<string, LatestRun>();

  constructor(
    private readonly ctx: PluginContext,
    private readonly predeclared: boolean,
  ) {
    ctx.peers.answer('details', () => this.localDetails());
  }

  addDynamic(): void {
    this.ctx.parameter<Settings>(COMPONENT, {
      schema: dynamicSchema,
      singleton: true,
      check: async ({ value: { source, destination }, user }) => {
        for (const uri of [...source.uris, ...destination.uris])
          await assertMayUse(this.ctx, uri, user);
      },
      start: ({ vhost, name, value, user, ...run }) =>
        this.start({ vhost: vhost.name, name, settings: value, user }, run),
    });
  }

  addStatic(name: string, settings: Settings): void {
    const definition = { vhost: undefined, name, settings, user: undefined };
    const start = (run: JobRun): Promise<void> => this.start(definition, run);
    this.staticJobs.set(name, this.ctx.job(name, { singleton: true, start }));
  }

  /** A row for each shovel of the cluster, as RabbitMQ's HTTP API has it. */
  async statuses(): Promise<StatusRow[]> {
    const { peers, operations } = this.ctx;
    const dynamic = await operations.parameters.withStatus(this.parameters());
    const statics = await Promise.all(
      [...this.staticJobs].map(async ([name, job]) => ({
        name,
        vhost: undefined,
        ...(await job.status()),
      })),
    );
    const remote = await peers.gather<[string, JsonObject][]>('details');
    const details = new Map([...this.localDetails(), ...remote.flat()]);
    return [...dynamic, ...statics].map((job: ShovelId & Partial<JobStatus>) => {
      const { name, vhost, node = null, error } = job;
      const { state: last, ...own } = details.get(`${node} ${keyOf(job)}`) ?? {};
      const type = vhost === undefined ? { type: 'static' } : { type: 'dynamic', vhost };
      const row = { node, name, ...type, ...own };
      // A job counts as failed until its next run is under way.
      if (job.state === 'failed') return { ...row, state: 'terminated', reason: error };
      if (last === 'running') return { ...row, state: own.blocked_status };
      return { ...row, state: last ?? 'starting', ...(error && { reason: error }) };
    });
  }

  countByStatus(type: 'dynamic' | 'static'): { value: number; labels: { status: State } }[] {
    const states = this.current()
      .filter(({ vhost }) => (vhost === undefined) === (type === 'static'))
      .map(({ state }) => state);
    return [...new Set(states)].map((status) => ({
      value: states.filter((state) => state === status).length,
      labels: { status },
    }));
  }

  parameter(vhost: string, name: string): ParameterRow {
    const found = this.parameters(vhost).find((row) => row.name === name);
    if (found) return found;
    throw new BrokerError('not-found', `no shovel '${name}' in vhost '${vhost}'`);
  }

  /** With `orStatic`, the name may also be that of a static shovel. */
  async restart(vhost: string, name: string, orStatic: boolean): Promise<void> {
    const job = orStatic && !this.isDefined({ vhost, name }) && this.staticJobs.get(name);
    await (job ? job.restart() : this.ctx.operations.parameters.restart(vhost, COMPONENT, name));
  }

  async restartStatic(name: string): Promise<void> {
    const job = this.staticJobs.get(name);
    if (!job) throw new BrokerError('not-found', `the config has no shovel '${name}'`);
    await job.restart();
  }

  /** The shovels that another plugin or tool owns. Deleting one takes `force`. */
  protectedOnes(): ParameterRow[] {
    return this.parameters().filter(isProtected);
  }

  async delete(vhost: string, name: string, force: boolean, actor?: Actor): Promise<void> {
    if (isProtected(this.parameter(vhost, name)) && !force) {
      const reason = `shovel '${name}' is protected; use 'warrenctl delete_shovel --force'`;
      throw new BrokerError('resource-locked', reason);
    }
    await this.ctx.operations.parameters.delete(vhost, COMPONENT, name, actor);
  }

  private async start(given: ShovelDefinition, run: JobRun): Promise<void> {
    const { name, vhost, settings } = given;
    const delay = settings.reconnectDelaySeconds;
    if (delay !== undefined) run.retryAfter(delay === 0 ? Infinity : delay * 1000);

    let failed = false;
    const fail = (error: unknown): void => {
      if (run.signal.aborted) return;
      failed = true;
      report('terminated', { reason: BrokerError.from(error).message });
      run.fail(error);
    };
    const definition = { ...given, settings: this.withDefaults(settings) };
    const shovelRun: ShovelRun = {
      ...run,
      fail,
      interrupted: ({ message: reason }) => {
        this.ctx.log.warn({ vhost, shovel: name, reason }, 'a shovel waits for its destination');
        report('terminated', { reason });
      },
      resumed: () => report('running', shovel.details),
    };
    const afterProbe = this.latest.get(keyOf(given))?.shovel.probed ?? false;
    const shovel = new Shovel(this.ctx, definition, shovelRun, afterProbe);
    const report = (state: State, data?: JsonObject): void => {
      this.latest.set(keyOf(given), { name, vhost, shovel, state, since: this.ctx.clock.now() });
      this.emit('status', given, { status: state, ...data });
    };
    run.defer(async () => {
      await shovel.close();
      if (failed) return;
      this.latest.delete(keyOf(given));
      this.emit('removed', given);
    });

    const finish = async (): Promise<void> => {
      await shovel.close();
      // A shovel that has been redefined meanwhile is another one, and must stay.
      if (run.signal.aborted) return;
      if (vhost === undefined) report('terminated', { reason: 'it has moved all its messages' });
      else await this.delete(vhost, name, true);
    };
    shovel.finished.promise.then(finish).catch(fail);
    report('starting');
    await shovel.start().catch(fail);
    if (!run.signal.aborted) report('running', shovel.details);
  }

  private withDefaults(settings: Settings): Settings {
    const { source, destination } = settings;
    return {
      ...settings,
      source: { ...source, predeclared: source.predeclared ?? this.predeclared },
      destination: { ...destination, predeclared: destination.predeclared ?? this.predeclared },
    };
  }

  private emit(what: 'status' | 'removed', { name, vhost }: ShovelId, data?: JsonObject): void {
    this.ctx.events.emit(`shovel.worker.${what}`, { vhost, data: { name, ...data } });
  }

  private parameters(vhost?: string): ParameterRow[] {
    return this.ctx.operations.parameters.list(vhost).filter((row) => row.component === COMPONENT);
  }

  private isDefined({ vhost, name }: ShovelId): boolean {
    return this.parameters(vhost).some((row) => row.name === name);
  }

  /** A shovel that is deleted between two runs has no clean-up, so it is forgotten here. */
  private current(): LatestRun[] {
    const defined = new Set(this.parameters().map(keyOf));
    for (const [key, { vhost }] of this.latest) {
      if (vhost !== undefined && !defined.has(key)) this.latest.delete(key);
    }
    return [...this.latest.values()];
  }

  private localDetails(): [key: string, details: JsonObject][] {
    return this.current().map((one) => {
      const timestamp = new Date(one.since).toISOString().slice(0, 19).replace('T', ' ');
      const details = { timestamp, ...one.shovel.details, state: one.state };
      return [`${this.ctx.node.name} ${keyOf(one)}`, details];
    });
  }
}
