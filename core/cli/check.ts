import { existsSync } from 'node:fs';
import { Assembly, type Extras, type Part } from '../host/assembly/assembly.js';
import { readSwitched } from '../host/assembly/plugin-files.js';
import type { NodeConfig } from '../host/config/config.js';
import { isHeld } from '../host/data-directory.js';
import { assertSameStorage } from '../host/storage-marker.js';
import { BrokerError } from '../message/errors.js';

/** Validates a config, and prints the assembly that would run. Options may be secret, and are not printed. */
export async function check(config: NodeConfig, extras: Extras): Promise<void> {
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
  if (!existsSync(config.data)) return;
  await assertSameStorage(config.data, plan[0]!.plugin, assembly.finder);
  await checkData(config.data, plan);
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
