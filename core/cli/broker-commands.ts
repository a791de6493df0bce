import { existsSync } from 'node:fs';
import { type Command, Option } from 'commander';
import { printable } from '../admin/printable.js';
import { Assembly, type Extras, type Part } from '../host/assembly/assembly.js';
import { readSwitched } from '../host/assembly/plugin-files.js';
import type { NodeConfig } from '../host/config/config.js';
import { conceal, concealing, withSecrets } from '../host/config/secrets.js';
import { isHeld } from '../host/data-directory.js';
import { assertSameStorage, readMarker } from '../host/storage-marker.js';
import { BrokerError } from '../message/errors.js';
import { type AssemblyFlags, settle, withAssemblyFlags } from './settings.js';
import { start, startDetached } from './start.js';

/** What `warren build` puts into a one-file broker. */
interface Bundle {
  readonly config: unknown;
  readonly plugins: Extras['bundled'];
}

interface StartFlags extends AssemblyFlags {
  readonly detached?: boolean;
  readonly watch?: boolean;
}

/** Adds `start`, `check` and `restore`, which `warren` and a one-file broker both have. */
export function addBrokerCommands(program: Command, bundle?: Bundle): void {
  const command = (name: string, description: string): Command =>
    withAssemblyFlags(program.command(name).description(description)).option(
      '-c, --config <file>',
      'the config: YAML, JSON, TypeScript, JavaScript or a rabbitmq.conf',
    );
  const extras = ({ enable, watch }: StartFlags): Extras => ({
    enable,
    watch,
    bundled: bundle?.plugins,
  });

  command('start', 'run a broker')
    .option('--detached', 'run in the background, and return once it is ready')
    .addOption(
      new Option('--watch', 'reload an outside plugin when its files change').hideHelp(!!bundle),
    )
    .action(async (_, self: Command) => {
      const flags = self.optsWithGlobals<StartFlags>();
      if (flags.watch && bundle) {
        throw new BrokerError(
          'bad-usage',
          'a one-file broker cannot compile new code, so it cannot watch',
        );
      }
      const read = (): Promise<NodeConfig> => settle(flags, bundle?.config).then(withSecrets);
      await (flags.detached ? startDetached(await read()) : start(read, extras(flags)));
    });

  command('check', 'validate the config, and print the assembly that would run').action(
    async (_, self: Command) => {
      const flags = self.optsWithGlobals<AssemblyFlags>();
      await check(await settle(flags, bundle?.config).then(withSecrets), extras(flags));
    },
  );

  command('restore', "fill an empty node, or an empty cluster's database, from a backup")
    .argument('<file>', "what 'warrenctl backup' has written")
    .action(async (file: string, _, self: Command) => {
      const flags = self.optsWithGlobals<AssemblyFlags>();
      const { restore } = await import('./restore.js');
      await restore(file, await settle(flags, bundle?.config).then(withSecrets), extras(flags));
    });
}

/** Validates a config, and prints the assembly that would run. Options may be secret, and are not printed. */
async function check(config: NodeConfig, extras: Extras): Promise<void> {
  const switched = await readSwitched(config);
  const assembly = await Assembly.of(config, extras);
  const plan = await assembly.plan(switched.enabled);
  for (const warning of [...(config.warnings ?? []), ...assembly.warnings(switched.enabled)]) {
    console.error(`Warning: ${warning}`);
  }

  console.log(
    `Node '${config.node}' would listen on ${config.host}, with its data in ${config.data}.`,
  );
  console.log('Its plugins, in the order that they start:');
  const width = Math.max(...plan.map(({ plugin }) => plugin.name.length));
  for (const { plugin, path } of plan) {
    console.log(`  ${plugin.name.padEnd(width)}  ${path ?? plugin.description ?? ''}`.trimEnd());
  }
  if (config.definitions !== undefined) await checkDefinitions(config, assembly, plan);
  if (!existsSync(config.data)) return;
  await assertSameStorage(config.data, plan[0]!.plugin, assembly.finder);
  await checkData(config.data, plan);
}

/** Whether an import has failed because an entry names something which is not there. */
const refersToMissing = (error: unknown): boolean =>
  error instanceof BrokerError && (error.code === 'not-found' || refersToMissing(error.cause));

/** Imports the definitions into a throwaway broker that has the node's plugins, and none of its data. */
async function checkDefinitions(
  config: NodeConfig,
  assembly: Assembly,
  plan: readonly Part[],
): Promise<void> {
  const { BrokerNode } = await import('../host/node.js');
  try {
    const warnings = await BrokerNode.dryRun(assembly, plan, true);
    for (const warning of warnings) console.error(`Warning: ${printable(warning)}`);
    console.log('Its definitions are valid.');
  } catch (error) {
    if (!refersToMissing(error) || !(await readMarker(config.data))) concealing(config)(error);
    const message = conceal(BrokerError.from(error).message, config.secrets ?? []);
    const outcome = 'the node starts only if it has that already, and the rest was not checked';
    console.error(`Warning: ${printable(message)}; ${outcome}`);
  }
}

async function checkData(data: string, plan: readonly Part[]): Promise<void> {
  if (await isHeld(data))
    return console.log('Its data was not checked, since the node is running.');
  const found = await Promise.all(plan.map(({ plugin }) => plugin.inspect?.(data) ?? []));
  const problems = found.flat();
  if (problems.length === 0) return console.log('Its data is sound.');
  const lines = [`the data in ${data} has problems:`, ...problems];
  throw new BrokerError('malformed', lines.join('\n  '));
}
