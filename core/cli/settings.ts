import { resolve } from 'node:path';
import { type Command, InvalidArgumentError } from 'commander';
import { checkConfig, type NodeConfig, readConfigFile } from '../host/config.js';
import { defaultDataDirectory } from '../host/data-directory.js';
import type { NodeFlags } from './program.js';

export interface AssemblyFlags extends NodeFlags {
  readonly enable?: string[];
  readonly host?: string;
  readonly portOffset?: number;
}

function integer(text: string): number {
  if (!/^-?\d+$/.test(text)) throw new InvalidArgumentError('It must be a whole number.');
  return Number(text);
}

function names(text: string, earlier: string[] = []): string[] {
  return [...earlier, ...text.split(',').map((name) => name.trim())].filter(Boolean);
}

export function withAssemblyFlags(command: Command): Command {
  return command
    .option('--enable <plugins>', 'plugins to add for this run, with commas between', names)
    .option('--host <address>', 'the address that listeners bind to')
    .option('--port-offset <n>', 'added to each port that is left at its default', integer);
}

/** The config file, or the `builtIn` config of a one-file broker, with the flags laid over it. */
export async function settle(flags: AssemblyFlags, builtIn?: unknown): Promise<NodeConfig> {
  const file = flags.config;
  const config = await checkConfig(file === undefined ? builtIn : await readConfigFile(file), file);
  const { node = config.node, host = config.host, portOffset = config.portOffset } = flags;
  await checkConfig({ node, host, portOffset }, 'the command line');
  const data = flags.data ? resolve(flags.data) : (config.data ?? defaultDataDirectory(node));
  const log = { ...config.log, level: config.log.level ?? 'info' };
  return { ...config, node, host, portOffset, data, log };
}
