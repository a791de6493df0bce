import type { Actor, GlobalParameterRow } from '../../contracts/index.js';
import { Registries } from '../../kernel/registry/registries.js';
import { inject, perBroker } from '../../kernel/runtime/injection.js';
import { AuthChain } from '../../kernel/session/auth-chain.js';
import { Topology } from '../../kernel/topology/topology.js';
import { BrokerError, invalid } from '../../message/errors.js';
import { Parameters } from '../parameters.js';
import { VhostAdmin } from '../vhost-admin.js';
import {
  isPolicy,
  LIMITS,
  limitsParameter,
  type Metadata,
  type Parameter,
  POLICY,
} from '../vhost-settings.js';
import { asTable, type DefinitionsFile, type Entry, USER_SECTIONS } from './file.js';
import { adviceFor } from './needed-plugins.js';
import { omittedExchanges } from './omitted-exchanges.js';

export type ExchangeEntry = Entry<'exchanges'> & { type: string };

/** Definitions that have passed every check that can be made without changing anything. */
export interface Plan {
  readonly vhosts: readonly { name: string; metadata: Partial<Metadata>; traced: boolean }[];
  readonly globalParameters: readonly GlobalParameterRow[];
  readonly parameters: ReadonlyMap<string, readonly Parameter[]>;
  /** An entry that is skipped leaves a gap, so that errors can name the others by their places. */
  readonly exchanges: readonly (ExchangeEntry | undefined)[];
  readonly queues: readonly (Entry<'queues'> | undefined)[];
  readonly bindings: readonly (Entry<'bindings'> | undefined)[];
  readonly importUsers: ((actor?: Actor) => Promise<void>) | undefined;
  /** The entries that are left out, as RabbitMQ leaves them out. */
  readonly skipped: readonly string[];
  /** What the one who imports must see to. */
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

/** Only the broker gives such names, so RabbitMQ imports no queue or exchange that has one. */
const isReserved = (name: string): boolean => name.startsWith('amq.');

/** The value of a policy or of limits, whose tables an export may have as lists. */
function withTables({ component, name, value: given }: Parameter): Parameter {
  if (component !== LIMITS && !isPolicy(component)) return { component, name, value: given };
  const value = asTable(given);
  const { definition } = Object(value);
  const table = Array.isArray(definition) && { ...Object(value), definition: asTable(definition) };
  return { component, name, value: table || value };
}

/** Checks a definitions file against the broker, and changes nothing. */
@perBroker()
export class ImportPlanner {
  constructor(
    @inject(Topology) private readonly topology: Topology,
    @inject(VhostAdmin) private readonly vhosts: VhostAdmin,
    @inject(Parameters) private readonly parameters: Parameters,
    @inject(AuthChain) private readonly auth: AuthChain,
    @inject(Registries) private readonly registries: Registries,
  ) {}

  async plan(file: DefinitionsFile): Promise<Plan> {
    const { topology } = this;
    const vhosts = await file.read('vhosts', async ({ name, metadata, ...flat }) => ({
      name,
      metadata: await this.vhosts.check(name, { ...flat, ...metadata }),
      traced: flat.tracing === true,
    }));
    const additions = new Map<string, Additions>(
      [...topology, ...vhosts].map(({ name }) => [
        name,
        { parameters: [], exchange: new Set(), queue: new Set() },
      ]),
    );
    const within = (vhost: string): Additions => {
      if (additions.has(vhost)) return additions.get(vhost)!;
      const reason = `vhost '${vhost}' is neither in the definitions nor in the broker`;
      throw new BrokerError('not-found', reason);
    };
    const exists = (vhost: string, kind: 'exchange' | 'queue', name: string): boolean =>
      within(vhost)[kind].has(name) ||
      topology.get(vhost)?.[`${kind}s`].has(name) ||
      // A vhost that is yet to be made will have the standard exchanges.
      (kind === 'exchange' && (isSystemExchange(name) || standard.has(name)));
    const assertExists = (vhost: string, kind: 'exchange' | 'queue', name: string): void => {
      if (exists(vhost, kind, name)) return;
      const why = isReserved(name) ? "; names that start with 'amq.' are reserved" : '';
      throw new BrokerError('not-found', `no ${kind} '${name}' in vhost '${vhost}'${why}`);
    };
    const types = this.registries.exchangeTypes.values();
    const standard = new Set(types.flatMap((type) => type.standard?.map(({ name }) => name) ?? []));

    const warnings: string[] = [];
    const skipped: string[] = [];
    const warn = (vhost: string, reason: string): undefined =>
      void skipped.push(`vhost '${vhost}': ${reason}`);
    const add = async (vhost: string, given: Parameter): Promise<void> => {
      const parameter = withTables(given);
      const unknown = (reason: string): void => {
        const keys = Object.keys(Object(parameter.value).definition ?? {});
        const lacking = keys.filter((key) => !this.registries.policyKeys.get(key));
        const advice = adviceFor(parameter.component, ...lacking);
        warnings.push(`imported without effect: vhost '${vhost}': ${reason}${advice}`);
      };
      within(vhost).parameters.push(await this.parameters.check(vhost, parameter, unknown));
    };
    // An export has a vhost's limits among the parameters too, and those come later and win.
    await file.read('vhosts', async ({ name, limits = {} }) => {
      if (Object.keys(limits).length === 0) return;
      await add(name, limitsParameter(limits));
    });
    await file.read('parameters', ({ vhost, ...parameter }) => add(vhost, parameter));
    await file.read('policies', ({ vhost, name, ...value }) =>
      add(vhost, { component: POLICY, name, value }),
    );

    const globalParameters = await file.read('global_parameters', (entry) => entry);
    const exchanges = await file.read('exchanges', ({ type, ...entry }) => {
      const { vhost, name } = entry;
      if (name === '' || (isReserved(name) && exists(vhost, 'exchange', name))) return undefined;
      if (isReserved(name))
        return warn(vhost, `exchange '${name}' is skipped: its name is reserved`);
      if (type === undefined) throw invalid('type: is missing');
      if (!this.registries.exchangeTypes.get(type) && !exists(vhost, 'exchange', name)) {
        throw invalid(`unknown exchange type '${type}'${adviceFor(type)}`);
      }
      within(vhost).exchange.add(name);
      return { ...entry, type };
    });
    const isMissing = (vhost: string, name: string): boolean =>
      name !== '' && !isReserved(name) && !exists(vhost, 'exchange', name);
    for (const entry of file.isFromCtl ? await omittedExchanges(file, isMissing) : []) {
      const { vhost, name, type } = entry;
      within(vhost).exchange.add(name);
      exchanges.push(entry);
      warnings.push(
        `vhost '${vhost}': rabbitmqctl has left out the internal exchange '${name}', so it is made ` +
          `with the type '${type}' that its bindings suggest; RabbitMQ's HTTP API exports the real one`,
      );
    }
    const queues = await file.read('queues', (entry) => {
      const { vhost, name } = entry;
      if (isReserved(name)) return warn(vhost, `queue '${name}' is skipped: its name is reserved`);
      within(vhost).queue.add(name);
      const key = 'message-deduplication';
      if (entry.arguments?.[`x-${key}`] && !this.registries.policyKeys.get(key)) {
        const what = `vhost '${vhost}': queue '${name}': x-${key}`;
        warnings.push(`imported without effect: ${what}${adviceFor(key)}`);
      }
      return entry;
    });
    const bindings = await file.read('bindings', (entry) => {
      const { vhost, source, destination, destination_type: kind } = entry;
      const skip = (reason: string): undefined =>
        warn(vhost, `the binding from '${source}' to '${destination}' is skipped: ${reason}`);
      if (source !== '') assertExists(vhost, 'exchange', source);
      if (kind === 'queue' && isReserved(destination) && !exists(vhost, kind, destination)) {
        return skip("the queue's name is reserved");
      }
      if (kind === 'queue' && file.isFromCtl && !exists(vhost, kind, destination)) {
        return skip('rabbitmqctl exports the bindings of exclusive queues, but not those queues');
      }
      assertExists(vhost, kind, destination);
      if (source !== '') return entry;
      const isImplicit = kind === 'queue' && entry.routing_key === destination;
      return isImplicit ? undefined : skip('the default exchange takes no bindings');
    });

    const hasUsers = USER_SECTIONS.some((name) => file.sections[name]?.length);
    const importUsers = hasUsers
      ? await this.auth.users.prepareImport(file.sections, new Set(additions.keys()))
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
      skipped,
      warnings,
    };
  }
}
