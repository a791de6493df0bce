import type { PluginStatus, SwitchOutcome } from '../../contracts/host.js';
import { BrokerError } from '../../model/errors.js';
import { canonical, needless } from '../built-ins.js';
import type { Assembly, Part } from './assembly.js';
import { readSwitched, type Switched, writeSwitched } from './plugin-files.js';

export interface PluginChange {
  readonly verb: 'enable' | 'disable' | 'set';
  readonly plugins: readonly string[];
  /** Every plugin that can be switched, in place of `plugins`. */
  readonly all?: boolean;
  /** What paths and packages are relative to. */
  readonly directory?: string;
}

/** The plugins of a running broker; or, with none running, of its next start. */
export interface Runner {
  readonly parts: readonly Part[] | undefined;
  /** Starts these plugins, all of them or none. */
  start(parts: readonly Part[], plan: readonly Part[]): Promise<void>;
  stop(names: readonly string[]): Promise<void>;
}

interface Survey {
  readonly current: readonly Part[];
  /** Why each of the other enabled plugins cannot run. */
  readonly broken: ReadonlyMap<string, string>;
}

const namesOf = (parts: readonly Part[]): string[] => parts.map(({ plugin }) => plugin.name);

/** Enables and disables plugins, one change at a time, and keeps `enabled_plugins` to match. */
export class PluginSwitch {
  private last: Promise<unknown> = Promise.resolve();
  /** What stands in for the files, in a broker with no data directory. */
  private remembered: Switched = { enabled: [], paths: {} };

  constructor(
    private readonly assembly: Assembly,
    private readonly runner: Runner,
  ) {}

  /** Runs `work` once the changes before it are over. */
  inTurn<T>(work: () => Promise<T>): Promise<T> {
    const result = this.last.then(work);
    this.last = result.catch(() => {});
    return result;
  }

  list(): Promise<PluginStatus[]> {
    return this.inTurn(async () => {
      const { finder, fixed, flagged } = this.assembly;
      const { enabled } = await this.read();
      const explicit = [...fixed.keys(), ...flagged, ...enabled.map(canonical)];
      const needed = new Set(explicit);
      for (const { plugin } of (await this.survey(enabled)).current.toReversed()) {
        if (needed.has(plugin.name))
          for (const need of plugin.needs ?? []) needed.add(canonical(need));
      }
      const running = namesOf(this.runner.parts ?? []);
      const how = (name: string): PluginStatus['enabled'] => {
        if (explicit.includes(name)) return 'explicitly';
        return needed.has(name) ? 'implicitly' : 'no';
      };
      return finder.names.sort().map((name) => ({
        name,
        enabled: how(name),
        running: running.includes(name),
        fixed: fixed.has(name),
        path: finder.paths.get(name),
      }));
    });
  }

  change(change: PluginChange): Promise<SwitchOutcome> {
    return this.inTurn(async () => {
      const { finder, flagged } = this.assembly;
      const before = { paths: [...finder.paths], flagged: [...flagged] };
      try {
        return await this.apply(change);
      } catch (error) {
        finder.paths.clear();
        for (const [name, path] of before.paths) finder.paths.set(name, path);
        for (const name of before.flagged) flagged.add(name);
        throw error;
      }
    });
  }

  private async apply(change: PluginChange): Promise<SwitchOutcome> {
    const { assembly, runner } = this;
    const switched = await this.read();
    const { current, broken } = await this.survey(switched.enabled);
    assembly.keepOnly(namesOf(current));
    const warnings: string[] = [];
    const enabled =
      change.verb === 'disable'
        ? await this.without(change, switched.enabled, current, warnings)
        : await this.with(change, switched.enabled, warnings);
    const plan = await assembly.plan(enabled.filter((name) => !broken.has(name)));
    warnings.push(...enabled.flatMap((name) => broken.get(name) ?? []));
    const added = plan.filter(({ plugin }) => !namesOf(current).includes(plugin.name));
    const removed = namesOf(current).filter((name) => !namesOf(plan).includes(name));

    await runner.start(added, plan);
    try {
      await this.write({ ...switched, enabled, paths: Object.fromEntries(assembly.finder.paths) });
    } catch (error) {
      await runner.stop(namesOf(added));
      throw error;
    }
    await runner.stop(removed);
    warnings.push(...assembly.warnings(enabled));
    return { enabled: namesOf(plan), added: namesOf(added), removed, warnings };
  }

  private async with(
    change: PluginChange,
    enabled: readonly string[],
    warnings: string[],
  ): Promise<string[]> {
    const { assembly } = this;
    const wanted = new Set(change.all ? await this.usable(warnings) : []);
    for (const specifier of change.plugins) {
      if (needless.includes(specifier))
        warnings.push(`'${specifier}' is not needed, so is ignored`);
      else wanted.add(await assembly.add(specifier, change.directory));
    }
    if (change.verb === 'set') assembly.flagged.clear();
    else if (!change.all) warnings.push(...this.notReloaded(wanted));
    const kept = enabled.filter((name) => change.verb === 'enable' || wanted.has(canonical(name)));
    const listed = new Set([...kept.map(canonical), ...assembly.fixed.keys()]);
    return [...kept, ...[...wanted].filter((name) => !listed.has(name))];
  }

  /** An author who has edited a plugin may well expect `enable` to load it again. */
  private notReloaded(names: ReadonlySet<string>): string[] {
    return namesOf(this.runner.parts ?? [])
      .filter((name) => names.has(name) && this.assembly.finder.paths.has(name))
      .map((name) => `plugin '${name}' is running already; to load edited code, disable it first`);
  }

  /** The known plugins, but for the storages and those that cannot run with this config. */
  private async usable(warnings: string[]): Promise<string[]> {
    const { assembly } = this;
    const usable: string[] = [];
    for (const name of assembly.finder.names) {
      try {
        if (assembly.plugin(await assembly.add(name)).provides === 'storage') continue;
        await assembly.plan([name]);
        usable.push(name);
      } catch (error) {
        warnings.push(`plugin '${name}' is left out: ${BrokerError.from(error).message}`);
      }
    }
    return usable;
  }

  /** As in RabbitMQ, disabling a plugin also disables those that need it. */
  private async without(
    change: PluginChange,
    enabled: readonly string[],
    current: readonly Part[],
    warnings: string[],
  ): Promise<string[]> {
    const { fixed, flagged } = this.assembly;
    const doomed = new Set(change.all ? [...enabled.map(canonical), ...flagged] : []);
    if (change.all) for (const name of fixed.keys()) doomed.delete(name);
    for (const specifier of change.plugins) {
      try {
        doomed.add(await this.nameOf(specifier, change, enabled));
      } catch (error) {
        if (!(error instanceof BrokerError && error.code === 'not-found')) throw error;
        warnings.push(error.message);
      }
    }
    for (const { plugin } of change.all ? [] : current) {
      if (plugin.needs?.some((need) => doomed.has(canonical(need)))) doomed.add(plugin.name);
    }
    for (const name of doomed) {
      if (fixed.has(name)) {
        const reason = `plugin '${name}' cannot be disabled, as it is fixed by ${fixed.get(name)}`;
        const edit = `edit the config to say '${name}: { enabled: false }' under 'plugins'`;
        throw new BrokerError('precondition-failed', `${reason}; ${edit}, and restart`);
      }
      flagged.delete(name);
    }
    return enabled.filter((name) => !doomed.has(canonical(name)));
  }

  /** Loads nothing for a name that is known, so that a broken plugin can still be disabled. */
  private async nameOf(
    specifier: string,
    { directory }: PluginChange,
    enabled: readonly string[],
  ): Promise<string> {
    const known = this.assembly.finder.knows(specifier) || enabled.includes(specifier);
    return known ? canonical(specifier) : this.assembly.add(specifier, directory);
  }

  /** With the broker down, a plugin that no longer loads must not stand in the way of the rest. */
  private async survey(enabled: readonly string[]): Promise<Survey> {
    const { assembly, runner } = this;
    const broken = new Map<string, string>();
    if (runner.parts) return { current: runner.parts, broken };
    for (const name of enabled) {
      await assembly
        .plan([name])
        .catch((error) => broken.set(name, BrokerError.from(error).message));
    }
    return { current: await assembly.plan(enabled.filter((name) => !broken.has(name))), broken };
  }

  private async read(): Promise<Switched> {
    const { config, finder } = this.assembly;
    const switched = config.data ? await readSwitched(config) : this.remembered;
    for (const [name, path] of Object.entries(switched.paths)) {
      if (!finder.paths.has(name)) finder.paths.set(name, path);
    }
    return switched;
  }

  private async write(switched: Switched): Promise<void> {
    const { config } = this.assembly;
    if (config.data) await writeSwitched(config, switched);
    else this.remembered = switched;
  }
}
