import type { GlobalParameterRow } from '../../contracts/rows.js';
import { invalid } from '../../model/errors.js';
import type { NodeOperations } from '../operations.js';
import { type Metadata, type Parameter, POLICY } from '../vhost-rules.js';
import { type Entry, USER_SECTIONS } from './entries.js';
import type { DefinitionsFile } from './file.js';

/** Definitions that have passed every check that can be made without changing anything. */
export interface Plan {
  readonly vhosts: readonly { name: string; metadata: Partial<Metadata> }[];
  readonly globalParameters: readonly GlobalParameterRow[];
  readonly parameters: ReadonlyMap<string, readonly Parameter[]>;
  readonly exchanges: readonly Entry<'exchanges'>[];
  readonly queues: readonly Entry<'queues'>[];
  readonly bindings: readonly Entry<'bindings'>[];
  readonly importUsers: (() => Promise<void>) | undefined;
  /** What is kept, and exported again, but has no effect here. */
  readonly warnings: readonly string[];
}

/** What the file adds to one vhost. */
interface Additions {
  readonly parameters: Parameter[];
  readonly exchange: Set<string>;
  readonly queue: Set<string>;
}

/** RabbitMQ's plugins make topic exchanges such as `amq.rabbitmq.event`, which no file lists. */
export const isSystemExchange = (name: string): boolean => name.startsWith('amq.rabbitmq.');

const INTERNAL_EXCHANGES =
  "rabbitmqctl leaves internal exchanges out of its export, and RabbitMQ's HTTP API does not";

export async function planImport(operations: NodeOperations, file: DefinitionsFile): Promise<Plan> {
  const { topology } = operations;
  const vhosts = await file.read('vhosts', async ({ name, metadata, ...flat }) => ({
    name,
    metadata: await operations.vhosts.check(name, { ...flat, ...metadata }),
  }));
  const additions = new Map<string, Additions>(
    [...topology, ...vhosts].map(({ name }) => [
      name,
      { parameters: [], exchange: new Set(), queue: new Set() },
    ]),
  );
  const within = (vhost: string): Additions => {
    if (additions.has(vhost)) return additions.get(vhost)!;
    throw invalid(`vhost '${vhost}' is neither in the definitions nor in the broker`);
  };
  const assertExists = (vhost: string, kind: 'exchange' | 'queue', name: string): void => {
    if (within(vhost)[kind].has(name) || topology.get(vhost)?.[`${kind}s`].has(name)) return;
    // A vhost that is yet to be made will have the standard exchanges.
    if (kind === 'exchange' && (isSystemExchange(name) || standard.has(name))) return;
    const hint = kind === 'exchange' ? `; ${INTERNAL_EXCHANGES}` : '';
    throw invalid(`no ${kind} '${name}' in vhost '${vhost}'${hint}`);
  };
  const types = topology.registries.exchangeTypes.values();
  const standard = new Set(types.flatMap((type) => type.standard?.map(({ name }) => name) ?? []));

  const warnings: string[] = [];
  const add = async (vhost: string, given: Parameter): Promise<void> => {
    const warn = (reason: string): number => warnings.push(`vhost '${vhost}': ${reason}`);
    within(vhost).parameters.push(await operations.parameters.check(given, warn));
  };
  await file.read('parameters', ({ vhost, ...parameter }) => add(vhost, parameter));
  await file.read('policies', ({ vhost, name, ...value }) =>
    add(vhost, { component: POLICY, name, value }),
  );

  const globalParameters = await file.read('global_parameters', (entry) => entry);
  const exchanges = await file.read('exchanges', (entry) => {
    within(entry.vhost).exchange.add(entry.name);
    return entry;
  });
  const queues = await file.read('queues', (entry) => {
    within(entry.vhost).queue.add(entry.name);
    return entry;
  });
  const bindings = await file.read('bindings', (entry) => {
    if (entry.source !== '') assertExists(entry.vhost, 'exchange', entry.source);
    assertExists(entry.vhost, entry.destination_type, entry.destination);
    return entry;
  });

  const hasUsers = USER_SECTIONS.some((name) => file.sections[name]?.length);
  const importUsers = hasUsers
    ? await operations.users.prepareImport(file.sections, new Set(additions.keys()))
    : undefined;
  const parameters = new Map([...additions].map(([vhost, added]) => [vhost, added.parameters]));
  return {
    vhosts,
    globalParameters,
    parameters,
    exchanges,
    queues,
    bindings,
    importUsers,
    warnings,
  };
}
