import { BrokerError } from '../../message/errors.js';
import { canonical, needless } from '../built-ins.js';
import { type Assembly, namesOf, type Part } from './assembly.js';

export interface PluginChange {
  readonly verb: 'enable' | 'disable' | 'set';
  readonly plugins: readonly string[];
  /** Every plugin that can be switched, in place of `plugins`. */
  readonly all?: boolean;
  /** What paths and packages are relative to. */
  readonly directory?: string;
}

/** Works out what the list of enabled plugins is after one change. */
export class PluginChoice {
  /** A line for each name that is ignored. */
  readonly warnings: string[] = [];

  /** `running` is empty while the broker is down; `current` is then what it would start. */
  constructor(
    private readonly assembly: Assembly,
    private readonly change: PluginChange,
    private readonly current: readonly Part[],
    private readonly running: readonly Part[],
  ) {}

  after(enabled: readonly string[]): Promise<string[]> {
    return this.change.verb === 'disable' ? this.without(enabled) : this.with(enabled);
  }

  private async with(enabled: readonly string[]): Promise<string[]> {
    const { assembly, change, warnings } = this;
    const wanted = new Set(change.all ? await this.usable() : []);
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
    return namesOf(this.running)
      .filter((name) => names.has(name) && this.assembly.finder.paths.has(name))
      .map((name) => `plugin '${name}' is running already; to load edited code, disable it first`);
  }

  /** The known plugins, except those that only the config chooses, or that cannot run with it. */
  private async usable(): Promise<string[]> {
    const { assembly, warnings } = this;
    const usable: string[] = [];
    for (const name of assembly.finder.names) {
      try {
        if (assembly.plugin(await assembly.add(name)).provides) continue;
        await assembly.plan([name]);
        usable.push(name);
      } catch (error) {
        warnings.push(`plugin '${name}' is left out: ${BrokerError.from(error).message}`);
      }
    }
    return usable;
  }

  /** As in RabbitMQ, disabling a plugin also disables those that need it. */
  private async without(enabled: readonly string[]): Promise<string[]> {
    const { change, current, warnings } = this;
    const { fixed, flagged } = this.assembly;
    const disabled = new Set(change.all ? [...enabled.map(canonical), ...flagged] : []);
    if (change.all) for (const name of fixed.keys()) disabled.delete(name);
    for (const specifier of change.plugins) {
      try {
        disabled.add(await this.nameOf(specifier, enabled));
      } catch (error) {
        if (!(error instanceof BrokerError && error.code === 'not-found')) throw error;
        warnings.push(error.message);
      }
    }
    for (const { plugin } of change.all ? [] : current) {
      if (plugin.needs?.some((need) => disabled.has(canonical(need)))) disabled.add(plugin.name);
    }
    for (const name of disabled) {
      if (fixed.has(name)) {
        const reason = `plugin '${name}' cannot be disabled, as it is fixed by ${fixed.get(name)}`;
        const edit = `edit the config to say '${name}: { enabled: false }' under 'plugins'`;
        throw new BrokerError('precondition-failed', `${reason}; ${edit}, and restart`);
      }
      flagged.delete(name);
    }
    return enabled.filter((name) => !disabled.has(canonical(name)));
  }

  /** Loads nothing for a name that is known, so that a broken plugin can still be disabled. */
  private async nameOf(specifier: string, enabled: readonly string[]): Promise<string> {
    const known = this.assembly.finder.knows(specifier) || enabled.includes(specifier);
    return known ? canonical(specifier) : this.assembly.add(specifier, this.change.directory);
  }
}
