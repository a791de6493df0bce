import { existsSync, statSync } from 'node:fs';
import { isAbsolute, join, resolve } from 'node:path';
import type { Plugin } from '../../contracts/index.js';
import { withTimeLimit } from '../../kernel/lifecycle/time-limit.js';
import { BrokerError } from '../../message/errors.js';
import { aliases, builtIns, canonical, publicApiUrl } from '../built-ins.js';
import { suggestion } from '../config/validation.js';
import { readText, unlessMissing } from '../text-file.js';
import { importFile, type Module, resolvePackage } from './import-file.js';

export interface FoundPlugin {
  readonly plugin: Plugin;
  /** The file or folder of an outside plugin. */
  readonly path?: string;
}

const API_VERSION = 1;
const INDEXES = ['index.ts', 'index.js', 'index.mjs'];

const isPath = (specifier: string): boolean =>
  specifier.startsWith('.') || isAbsolute(specifier) || /\.[cm]?[jt]s$/.test(specifier);

/** Returns its argument if that is a plugin, and otherwise says what it lacks. */
export function asPlugin(value: unknown): Plugin {
  // A module compiled to CommonJS has its default export one level down.
  const plugin = ((value as Module | undefined)?.default ?? value) as Partial<Plugin> | undefined;
  if (typeof plugin?.name !== 'string' || typeof plugin.setup !== 'function') {
    throw new Error("the default export must be a plugin: an object with 'name' and 'setup'");
  }
  if (!/^[\w@][\w@/.-]{0,127}$/.test(plugin.name)) {
    throw new Error("a plugin's name has up to 128 letters, digits and _ @ / . - only");
  }
  if ((plugin.apiVersion ?? API_VERSION) !== API_VERSION) {
    throw new Error(`its apiVersion is ${plugin.apiVersion}, and this broker's is ${API_VERSION}`);
  }
  if (!Array.isArray(plugin.needs ?? [])) throw new Error("'needs' must be a list of names");
  if (plugin.options && !plugin.options['~standard']) {
    throw new Error("'options' must be a Standard Schema validator, such as one of zod");
  }
  return plugin as Plugin;
}

/** The module that a folder stands for: what its package.json names, or its index. */
export async function entryPoint(path: string): Promise<string> {
  if (!statSync(path).isDirectory()) return path;
  const text = await readText(join(path, 'package.json')).catch(unlessMissing);
  const manifest = JSON.parse(text ?? '{}') as { name?: string; main?: string; exports?: unknown };
  if (manifest.name && manifest.exports) return resolvePackage(manifest.name, path);
  const candidates = manifest.main ? [manifest.main, ...INDEXES] : INDEXES;
  const entry = candidates.map((name) => join(path, name)).find((file) => existsSync(file));
  if (!entry) throw new Error(`the folder has no ${candidates.join(', ')}`);
  return entry;
}

/** Turns a name, a path or a package into a plugin. */
export class PluginFinder {
  /** Plugins that need no loading: those of `use`, and those inside a one-file broker. */
  readonly given = new Map<string, Plugin>();
  /** Where outside plugins were found, by their own names. */
  readonly paths = new Map<string, string>();

  constructor(private readonly timeoutMs: number) {}

  get names(): string[] {
    const given = [...this.given.values()].map(({ name }) => name);
    return [...new Set([...builtIns.keys(), ...given, ...this.paths.keys()])];
  }

  knows(name: string): boolean {
    return this.names.includes(canonical(name));
  }

  /** Loads a plugin. Paths and packages are looked for from each directory in turn. */
  async find(specifier: string, directories: readonly string[]): Promise<FoundPlugin> {
    const name = canonical(specifier);
    const given = this.given.get(name);
    if (given) return { plugin: given };
    const builtIn = builtIns.get(name);
    if (builtIn) return { plugin: await load(name, import(builtIn)) };

    const noted = this.paths.get(name);
    const path = noted && existsSync(noted) ? noted : await this.locate(specifier, directories);
    const importing = async (): Promise<Module> => importFile(await entryPoint(path));
    const plugin = await load(specifier, withTimeLimit(this.timeoutMs, 'loading', importing));
    if (noted && plugin.name !== name) {
      throw new BrokerError('plugin-failed', `${path} is now '${plugin.name}' and not '${name}'`);
    }
    return { plugin, path };
  }

  private async locate(specifier: string, directories: readonly string[]): Promise<string> {
    for (const directory of isPath(specifier) ? [] : directories) {
      const entry = await resolvePackage(specifier, directory).catch(() => undefined);
      if (entry) return entry;
    }
    const noted = this.paths.get(specifier);
    if (noted) throw new BrokerError('not-found', `plugin '${specifier}' is no longer at ${noted}`);
    const path = resolve(directories[0]!, specifier);
    if (existsSync(path)) return path;
    if (isPath(specifier)) throw new BrokerError('not-found', `there is no plugin at ${path}`);
    const known = [...this.names, ...[...aliases.keys()].filter((alias) => this.knows(alias))];
    const reason = publicApiUrl
      ? ': it is not built in, nor an installed package'
      : ': this one-file broker was built without it';
    // All of RabbitMQ's names start alike, so only the rest is compared for a suggestion.
    const maxDistance = Math.max(2, specifier.replace(/^rabbitmq_/i, '').length / 3);
    const hint = suggestion(specifier, known, maxDistance) || reason;
    throw new BrokerError('not-found', `unknown plugin '${specifier}'${hint}`);
  }
}

async function load(specifier: string, module: Promise<Module>): Promise<Plugin> {
  try {
    return asPlugin((await module).default);
  } catch (cause) {
    const reason = `plugin '${specifier}' cannot be loaded: ${BrokerError.from(cause).message}`;
    throw new BrokerError('plugin-failed', reason, { cause });
  }
}
