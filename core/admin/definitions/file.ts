import * as z from 'zod';
import { mapPaced } from '../../collections/paced.js';
import type { JsonObject } from '../../contracts/index.js';
import { BrokerError } from '../../message/errors.js';
import type { Table } from '../../message/field-table.js';
import { parseInput } from '../input.js';
import { nameSchema, shortText } from '../schemas.js';

// The entries of a definitions file. Other fields are ignored, as each release adds some.

const isObject = (value: unknown): boolean =>
  typeof value === 'object' && value !== null && !Array.isArray(value);

const object = z.custom<JsonObject>(isObject, 'expected an object');
const section = z.custom<unknown[]>(Array.isArray, 'expected a list').nullish();

/** Erlang cannot tell an empty table from an empty list, so some releases write `[]`. */
const isEmptyList = (value: unknown): boolean => Array.isArray(value) && value.length === 0;

const isPair = (item: unknown): boolean =>
  Array.isArray(item) && item.length === 2 && typeof item[0] === 'string';

/** `rabbitmqctl` writes some tables as lists of pairs, such as an operator policy's definition. */
export const asTable = (value: unknown): unknown =>
  Array.isArray(value) && value.every(isPair) ? Object.fromEntries(value) : value;

/** A field that may be missing, `null` or `[]`. */
const optional = <Schema extends z.ZodType>(schema: Schema) =>
  z.preprocess((value) => (value === null || isEmptyList(value) ? undefined : value), schema);

const args = optional(z.custom<Table>(isObject, 'expected an object').optional());

/** Templates write booleans as text. */
const flag = (otherwise: boolean) =>
  optional(
    z
      .union(
        [z.boolean(), z.stringbool({ truthy: ['true'], falsy: ['false'] })],
        'expected true or false',
      )
      .default(otherwise),
  );

const vhost = z.string('expected the name of a vhost; the definitions of one vhost need -p VHOST');
const value = z.unknown().refine((given) => given !== undefined, 'is missing');
const lifetime = { durable: flag(true), auto_delete: flag(false) };

export const entries = {
  vhosts: z.looseObject({
    name: nameSchema,
    metadata: optional(object.optional()),
    limits: z.preprocess(asTable, optional(object.optional())),
  }),
  global_parameters: z.object({ name: nameSchema, value }),
  parameters: z.object({ vhost, component: nameSchema, name: nameSchema, value }),
  policies: z.looseObject({ vhost, name: nameSchema }),
  exchanges: z.object({
    vhost,
    name: shortText,
    type: z.string().optional(),
    ...lifetime,
    internal: flag(false),
    arguments: args,
  }),
  queues: z.object({
    vhost,
    name: nameSchema,
    type: z.string().nullish(),
    ...lifetime,
    arguments: args,
  }),
  bindings: z.object({
    vhost,
    source: shortText,
    destination: nameSchema,
    destination_type: z.enum(['queue', 'exchange']),
    routing_key: optional(shortText.default('')),
    arguments: args,
  }),
};

export type Section = keyof typeof entries;
export type Entry<Name extends Section> = z.output<(typeof entries)[Name]>;

export const USER_SECTIONS = ['users', 'permissions', 'topic_permissions'];
const BROKER_WIDE = ['vhosts', 'global_parameters', ...USER_SECTIONS];

const SECTIONS = [...Object.keys(entries), ...USER_SECTIONS];

export const NOT_DEFINITIONS =
  "the JSON is not definitions: it has no section such as 'vhosts', 'users', 'queues' or 'exchanges'";

/** Whether an object has nothing but foreign fields, as a saved error of the HTTP API has. */
export const isForeign = (input: object): boolean =>
  Object.keys(input).length > 0 && !SECTIONS.some((name) => name in input);

const fileSchema = z.object(
  Object.fromEntries(SECTIONS.map((name) => [name, section])),
  'expected a JSON object',
);

/** Names an entry in an error, as in `queues[3] ('jobs')`. */
export function placeOf(section: Section, index: number, entry: unknown): string {
  const { name, source, destination } = Object(entry);
  const known = section === 'bindings' ? [source, destination] : [name];
  const names = known
    .filter((one) => typeof one === 'string')
    .map((one) => `'${one.slice(0, 255)}'`);
  return `${section}[${index}]${names.length > 0 ? ` (${names.join(' to ')})` : ''}`;
}

export const refusal = (place: string, cause: unknown): BrokerError =>
  new BrokerError('precondition-failed', `${place}: ${BrokerError.from(cause).message}`, { cause });

/** The sections of a definitions file, whose entries are checked as they are read. */
export class DefinitionsFile {
  private constructor(
    readonly sections: Readonly<Record<string, readonly unknown[] | null | undefined>>,
    private readonly only: string | undefined,
    /** Whether `rabbitmqctl` has written it. Unlike the HTTP API, that gives no exchange `internal`. */
    readonly isFromCtl: boolean,
  ) {}

  /** For one vhost, every entry goes there, and what belongs to no vhost is ignored. */
  static async of(input: unknown, only?: string): Promise<DefinitionsFile> {
    const sections = await parseInput(fileSchema, input, 'the definitions');
    if (only !== undefined) for (const name of BROKER_WIDE) sections[name] = undefined;
    const { rabbit_version, rabbitmq_version, product_name } = input as JsonObject;
    const isFromCtl =
      !!(rabbit_version ?? rabbitmq_version) &&
      product_name === undefined &&
      !sections.exchanges?.some((entry) => 'internal' in Object(entry));
    return new DefinitionsFile(sections, only, isFromCtl);
  }

  /** Maps the entries of a section. An error from `use` is reported with the entry's place. */
  read<Name extends Section, Result>(
    section: Name,
    use: (entry: Entry<Name>) => Result | Promise<Result>,
  ): Promise<Result[]> {
    return mapPaced((this.sections[section] ?? []).entries(), async ([index, given]) => {
      const place = placeOf(section, index, given);
      const moved = this.only === undefined ? given : { ...Object(given), vhost: this.only };
      const entry = await parseInput<unknown>(entries[section], moved, place);
      try {
        return await use(entry as Entry<Name>);
      } catch (error) {
        throw refusal(place, error);
      }
    });
  }
}
