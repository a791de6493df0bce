import type {
  Created,
  GlobalParameterOperations,
  GlobalParameterRow,
  State,
} from '../contracts/index.js';
import { inject, perBroker } from '../kernel/runtime/injection.js';
import { Catalog } from '../kernel/store/catalog.js';
import { BrokerError, invalid } from '../message/errors.js';
import { parseInput } from './input.js';
import { nameSchema } from './schemas.js';

/** Named JSON values that belong to no vhost. */
@perBroker()
export class GlobalParameters implements GlobalParameterOperations {
  constructor(@inject(Catalog) private readonly catalog: Catalog) {}

  private get values(): State<unknown> {
    return this.catalog.state('global-parameter-v1');
  }

  list(): GlobalParameterRow[] {
    return [...this.values.entries()].map(([name, value]) => ({ name, value }));
  }

  async set(name: string, value: unknown): Promise<Created> {
    await parseInput(nameSchema, name, 'the name of a global parameter');
    if (value === undefined) throw invalid(`global parameter '${name}' needs a value`);
    const created = this.values.get(name) === undefined;
    await this.values.set(name, value);
    return created;
  }

  async delete(name: string): Promise<void> {
    if (this.values.get(name) !== undefined) return this.values.delete(name);
    throw new BrokerError('not-found', `no global parameter '${name}'`);
  }
}
