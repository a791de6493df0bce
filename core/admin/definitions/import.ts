import { forEachPaced } from '../../collections/paced.js';
import type { NodeOperations } from '../operations.js';
import { Construction } from './construction.js';
import type { Section } from './entries.js';
import { DefinitionsFile, placeOf, refusal } from './file.js';
import { type Plan, planImport } from './plan.js';

export async function importDefinitions(
  operations: NodeOperations,
  input: unknown,
  only?: string,
): Promise<void> {
  const { topology, book } = operations;
  if (only !== undefined) book.vhost(only);
  const plan = await planImport(operations, await DefinitionsFile.of(input, only));
  await construct(new Construction(topology, book), plan);

  // The rest comes last because it cannot be undone: a length limit drops messages, for one.
  for (const warning of plan.warnings) topology.log.warn(`imported without effect: ${warning}`);
  await Promise.all([
    ...[...topology].map((vhost) => book.set(vhost, plan.parameters.get(vhost.name) ?? [])),
    ...plan.globalParameters.map(({ name, value }) => operations.globalParameters.set(name, value)),
    plan.importUsers?.(),
    topology.catalog.flush(),
  ]);
  for (const { name, traced } of plan.vhosts) if (traced) await trace(operations, name);
}

async function trace({ topology, book }: NodeOperations, vhost: string): Promise<void> {
  const tracing = topology.registries.vhostSwitches.get('tracing');
  if (tracing) await tracing.set(book.vhost(vhost), true);
  else topology.log.warn(`vhost '${vhost}' cannot be traced until the plugin 'tracing' is enabled`);
}

async function construct(construction: Construction, plan: Plan): Promise<void> {
  try {
    await each('vhosts', plan.vhosts, ({ name, metadata }) => construction.vhost(name, metadata));
    await each('exchanges', plan.exchanges, (entry) => construction.exchange(entry));
    await each('queues', plan.queues, (entry) => construction.queue(entry));
    await each('bindings', plan.bindings, (entry) => construction.binding(entry));
  } catch (error) {
    await construction.undo();
    throw error;
  }
}

function each<Item>(
  section: Section,
  items: readonly (Item | undefined)[],
  add: (item: Item) => void,
): Promise<void> {
  return forEachPaced(items.entries(), ([index, item]) => {
    try {
      if (item) add(item);
    } catch (error) {
      throw refusal(placeOf(section, index, item), error);
    }
  });
}
