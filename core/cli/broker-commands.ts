import type { Command } from 'commander';
import type { Extras } from '../host/assembly/assembly.js';
import type { NodeConfig } from '../host/config/config.js';
import { withSecrets } from '../host/config/secrets.js';
import { check } from './check.js';
import { type AssemblyFlags, settle, withAssemblyFlags } from './settings.js';
import { start, startDetached } from './start.js';

/** What `warren build` puts into a one-file broker. */
interface Bundle {
  readonly config: unknown;
  readonly plugins: Extras['bundled'];
}

/** Adds `start` and `check`, which `warren` and a one-file broker both have. */
export function addBrokerCommands(program: Command, bundle?: Bundle): void {
  const command = (name: string, description: string): Command =>
    withAssemblyFlags(program.command(name).description(description)).option(
      '-c, --config <file>',
      'the config: YAML, JSON, TypeScript, JavaScript or a rabbitmq.conf',
    );
  const extras = ({ enable }: AssemblyFlags): Extras => ({ enable, bundled: bundle?.plugins });

  command('start', 'run a broker')
    .option('--detached', 'run in the background, and return once it is ready')
    .action(async (_, self: Command) => {
      const flags = self.optsWithGlobals<AssemblyFlags & { detached?: boolean }>();
      const read = (): Promise<NodeConfig> => settle(flags, bundle?.config).then(withSecrets);
      await (flags.detached ? startDetached(await read()) : start(read, extras(flags)));
    });

  command('check', 'validate the config, and print the assembly that would run').action(
    async (_, self: Command) => {
      const flags = self.optsWithGlobals<AssemblyFlags>();
      await check(await settle(flags, bundle?.config).then(withSecrets), extras(flags));
    },
  );
}
