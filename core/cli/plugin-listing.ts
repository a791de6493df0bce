import type { PluginStatus } from '../contracts/host.js';
import { PluginFinder } from '../host/assembly/plugin-finder.js';
import { aliases } from '../host/built-ins.js';
import { version } from '../host/wiring.js';
import { BrokerError } from '../model/errors.js';
import { compilePattern } from '../model/pattern.js';
import { conflict, type PluginClient } from './plugin-client.js';

export interface ListFlags {
  readonly verbose?: boolean;
  readonly minimal?: boolean;
  readonly enabled?: boolean;
  readonly implicitlyEnabled?: boolean;
  readonly quiet?: boolean;
  readonly silent?: boolean;
}

const MARKERS = { explicitly: 'E', implicitly: 'e', no: ' ' };

const aliasOf = (name: string): string | undefined =>
  [...aliases].find(([, ours]) => ours === name)?.[0];

const marked = ({ name, enabled, running }: PluginStatus): string =>
  `[${MARKERS[enabled]}${running ? '*' : ' '}] ${name}`;

async function details({ name, path }: PluginStatus, patience: number): Promise<string[]> {
  const { needs = [], description = '' } = await new PluginFinder(patience)
    .find(path ?? name, [process.cwd()])
    .then(
      ({ plugin }) => plugin,
      (error) => ({ needs: [], description: BrokerError.from(error).message }),
    );
  const fields = {
    ...(path ? { Path: path } : { Version: version }),
    Alias: aliasOf(name),
    Dependencies: `[${needs.join(',')}]`,
    Description: description,
  };
  return Object.entries(fields)
    .filter(([, value]) => value !== undefined)
    .map(([label, value]) => `     ${`${label}:`.padEnd(13)}\t${value}`);
}

/** The lines of `warren-plugins list`, as rabbitmq-plugins lays them out. */
export async function listPlugins(
  client: PluginClient,
  pattern: string,
  flags: ListFlags,
): Promise<string[]> {
  if (flags.verbose && flags.minimal) throw conflict('--verbose', '--minimal');
  const { node, limits } = client.config;
  const matches = await compilePattern(pattern);
  const { result, live } = await client.list();
  const plugins = result.filter(({ name, enabled }) => {
    if (flags.implicitlyEnabled ? enabled === 'no' : flags.enabled && enabled !== 'explicitly')
      return false;
    return matches(name) || matches(aliasOf(name) ?? name);
  });

  const lines: string[] = [];
  if (!flags.quiet && !flags.silent) {
    lines.push(`Listing plugins with pattern "${pattern}" ...`);
    const status = live
      ? `* = running on ${node}`
      : `[failed to contact ${node} - status not shown]`;
    const legend = ' Configured: E = explicitly enabled; e = implicitly enabled';
    if (!flags.minimal) lines.push(legend, ` | Status: ${status}`, ' |/');
  }
  const width = Math.max(...plugins.map((plugin) => marked(plugin).length));
  for (const plugin of plugins) {
    if (flags.minimal) lines.push(plugin.name);
    else if (flags.verbose)
      lines.push(marked(plugin), ...(await details(plugin, limits.setupTimeout)));
    else lines.push(`${marked(plugin).padEnd(width)} ${plugin.path ?? version}`);
  }
  return lines;
}
