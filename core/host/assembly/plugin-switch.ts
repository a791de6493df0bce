import { SerialQueue } from '../../collections/serial-queue.js';
import type { PluginStatus, SwitchOutcome } from '../../contracts/host.js';
import { BrokerError } from '../../message/errors.js';
import { canonical } from '../built-ins.js';
import { type Assembly, namesOf, type Part } from './assembly.js';
import { type PluginChange, PluginChoice } from './plugin-choice.js';
import { readSwitched, type Switched, writeSwitched } from './plugin-files.js';

/** The plugins of a running broker; or, with none running, of its next start. */
export interface Runner {
  readonly parts: readonly Part[] | undefined;
  /** Starts these plugins, all of them or none. */
  start(parts: readonly Part[], plan: readonly Part[]): Promise<void>;
  stop(names: readonly string[]): Promise<void>;
}

interface Inventory {
  readonly current: readonly Part[];
  /** Why each of the other enabled plugins cannot run. */
  readonly broken: ReadonlyMap<string, string>;
}

/** Enables and disables plugins, one change at a time, and keeps `enabled_plugins` to match. */
export class PluginSwitch {
  /** The start and the stop of the broker go through it too. */
  readonly changes = new SerialQueue();
  /** What stands in for the files, in a broker with no data directory. */
  private remembered: Switched = { enabled: [], paths: {} };

  constructor(
    private readonly assembly: Assembly,
    private readonly runner: Runner,
  ) {}

  list(): Promise<PluginStatus[]> {
    return this.changes.run(async () => {
      const { finder, fixed, flagged } = this.assembly;
      const { enabled } = await this.read();
      const explicit = [...fixed.keys(), ...flagged, ...enabled.map(canonical)];
      const needed = new Set(explicit);
      for (const { plugin } of (await this.inventory(enabled)).current.toReversed()) {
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
    return this.changes.run(async () => {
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
    const { current, broken } = await this.inventory(switched.enabled);
    assembly.keepOnly(namesOf(current));
    const choice = new PluginChoice(assembly, change, current, runner.parts ?? []);
    const enabled = await choice.after(switched.enabled);
    const { warnings } = choice;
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

  /** With the broker down, a plugin that no longer loads must not keep others from being switched. */
  private async inventory(enabled: readonly string[]): Promise<Inventory> {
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
