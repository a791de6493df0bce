#!/usr/bin/env node
import { fileURLToPath } from 'node:url';
import { builtInFolders, canonical } from '../host/built-ins.js';
import { enabledPluginsFile } from '../host/plugin-files.js';
import type { PluginChange } from '../host/plugin-switch.js';
import { BrokerError } from '../model/errors.js';
import { type ModeFlags, PluginClient } from './plugin-client.js';
import { type ListFlags, listPlugins } from './plugin-listing.js';
import { createProgram, run, SOFTWARE, statuses } from './program.js';

const program = createProgram(
  'warren-plugins',
  'Switches plugins on and off, as rabbitmq-plugins does.',
)
  .option('-c, --config <file>', "the node's config; by default that of its last start")
  .option('--online', 'fail unless the node is running')
  .option('--offline', 'leave a running node alone, and use only its files')
  .option('-q, --quiet', 'leave out informational messages')
  .option('-s, --silent', 'the same as --quiet');

const flags = (): ModeFlags & ListFlags => program.opts();

function inform(...lines: string[]): void {
  if (!flags().quiet && !flags().silent) console.log(lines.join('\n'));
}

function informOf(what: string, names: readonly string[]): void {
  if (names.length === 0) return;
  inform(
    `The following plugins have been ${what}:`,
    ...names.toSorted().map((name) => `  ${name}`),
  );
}

async function change(verb: PluginChange['verb'], words: string[], all?: boolean): Promise<void> {
  const plugins = words.flatMap((word) => word.split(',')).filter(Boolean);
  if (verb !== 'set' && plugins.length > 0 === Boolean(all)) {
    throw new BrokerError('bad-usage', `name the plugins to ${verb}, or else give --all`);
  }
  const client = await PluginClient.open(flags());
  inform(
    `${verb === 'disable' ? 'Disabling' : 'Enabling'} plugins on node ${client.config.node}:`,
    ...plugins,
  );
  const { result, live } = await client.change({ verb, plugins, all, directory: process.cwd() });
  const { enabled, added, removed, warnings } = result;
  for (const warning of warnings) console.error(`Warning: ${warning}`);
  informOf('configured', enabled);
  informOf('enabled', added);
  informOf('disabled', removed);
  if (added.length + removed.length === 0) inform('Plugin configuration unchanged.');
  else if (!live) inform('Offline change; changes will take effect at broker restart.');
  else if (added.length > 0) inform(`started ${added.length} plugins.`);
  if (live && removed.length > 0) inform(`stopped ${removed.length} plugins.`);
}

program
  .command('list [pattern]')
  .description('list the plugins whose names match, and their state')
  .option('-v, --verbose', 'show dependencies and descriptions')
  .option('-m, --minimal', 'show names only')
  .option('-E, --enabled', 'show only the explicitly enabled')
  .option('-e, --implicitly-enabled', 'show only the explicitly or implicitly enabled')
  .action(async (pattern: string | undefined, own: ListFlags) => {
    const client = await PluginClient.open(flags());
    for (const line of await listPlugins(client, pattern ?? '.*', { ...flags(), ...own }))
      console.log(line);
  });

program
  .command('enable [plugins...]')
  .description('enable plugins, by name, path or package, and those that they need')
  .option('--all', 'every known plugin but the storages')
  .action((plugins: string[], { all }: { all?: boolean }) => change('enable', plugins, all));

program
  .command('disable [plugins...]')
  .description('disable plugins, and those that need them')
  .option('--all', 'every plugin that the config does not fix')
  .action((plugins: string[], { all }: { all?: boolean }) => change('disable', plugins, all));

program
  .command('set [plugins...]')
  .description('enable these plugins, and disable all others that the config does not fix')
  .action((plugins: string[]) => change('set', plugins));

program
  .command('is_enabled <plugins...>')
  .description('exit with status 0 only if all of the plugins are enabled')
  .action(async (names: string[]) => {
    const client = await PluginClient.open(flags());
    const { result, live } = await client.list();
    const on = result.filter(({ running, enabled }) => (live ? running : enabled !== 'no'));
    const off = names.filter((name) => !on.some((plugin) => plugin.name === canonical(name)));
    const about = (some: string[]): string =>
      some.length > 1 ? `Plugins ${some.join(', ')} are` : `Plugin ${some} is`;
    const where = `enabled on node ${client.config.node}`;
    if (off.length > 0) throw new BrokerError('unavailable', `${about(off)} not ${where}`);
    inform(`${about(names)} ${where}`);
  });

program
  .command('directories')
  .description('show where plugins and the list of enabled ones are')
  .action(async () => {
    const { config } = await PluginClient.open(flags());
    inform(`Listing plugin directories used by node ${config.node}`);
    console.log(
      `Built-in plugin directories: ${builtInFolders.map((url) => fileURLToPath(url)).join(', ')}`,
    );
    console.log(`Enabled plugins file: ${enabledPluginsFile(config.data)}`);
  });

await run(program, { ...statuses, 'not-found': SOFTWARE });
