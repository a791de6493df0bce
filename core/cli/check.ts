import { Assembly, type Extras } from '../host/assembly.js';
import { readSwitched } from '../host/plugin-files.js';
import type { NodeConfig } from './settings.js';

/** Validates a config, and prints the assembly that would run. Options may be secret, so stay out. */
export async function check(config: NodeConfig, extras: Extras): Promise<void> {
  const switched = await readSwitched(config.data);
  const assembly = await Assembly.of(config, switched, extras);
  const plan = await assembly.plan(switched.enabled);
  for (const warning of assembly.warnings(switched.enabled)) console.error(`Warning: ${warning}`);

  console.log(
    `Node '${config.node}' would listen on ${config.host}, with its data in ${config.data}.`,
  );
  console.log('Its plugins, in the order that they start:');
  const width = Math.max(...plan.map(({ plugin }) => plugin.name.length));
  for (const { plugin, path } of plan) {
    console.log(`  ${plugin.name.padEnd(width)}  ${path ?? plugin.description ?? ''}`.trimEnd());
  }
}
