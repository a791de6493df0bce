import type { State } from '../contracts/ledger.js';
import type { GlobalParameterOperations } from '../contracts/operations.js';
import type { Catalog } from '../kernel/store/catalog.js';
import { BrokerError, invalid } from '../message/errors.js';
import { parseInput } from './input.js';
import { nameSchema } from './schemas.js';

/** Named JSON values that belong to no vhost. */
export function globalParameters(catalog: Catalog): GlobalParameterOperations {
  const values = (): State<unknown> => catalog.state('global-parameter-v1');
  return {
    list: () => [...values().entries()].map(([name, value]) => ({ name, value })),
    async set(name, value) {
      await parseInput(nameSchema, name, 'the name of a global parameter');
      if (value === undefined) throw invalid(`global parameter '${name}' needs a value`);
      const created = values().get(name) === undefined;
      await values().set(name, value);
      return created;
    },
    async delete(name) {
      if (values().get(name) !== undefined) return values().delete(name);
      throw new BrokerError('not-found', `no global parameter '${name}'`);
    },
  };
}
