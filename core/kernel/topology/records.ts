// The catalog's rows for the topology. They are a stored format: a later version may only add fields.

import { randomText } from '../../collections/random.js';
import type { CatalogChange } from '../../contracts/index.js';
import { encodeTable, fieldIdentity } from '../../message/field-encoding.js';
import { decodeTable, type Table } from '../../message/field-table.js';
import type { BindingRecord } from '../store/binding-rows.js';
import { change } from '../store/catalog.js';
import type { KernelBinding, QueueOrExchange } from './binding.js';

export interface VhostRecord {
  readonly name: string;
}

export interface ResourceRecord {
  /** The id of the vhost. */
  readonly vhost: string;
  readonly name: string;
  readonly type: string;
  readonly autoDelete: boolean;
  readonly arguments: string;
  /** The name of the log that holds its messages. */
  readonly log: string;
  /** It is not durable, and is stored only for the other nodes of a cluster. */
  readonly transient?: true | undefined;
  /** Of an exchange. */
  readonly internal?: boolean;
  /** Of an exclusive queue: the name of its connection. */
  readonly owner?: string | undefined;
}

export type { BindingRecord };

/**
 * The table that has a row for each deletion that is being stored in several commits. While it has
 * any, a row whose vhost, queue or exchange is missing is no sign of damage.
 */
export const UNFINISHED_REMOVALS = 'unfinished-removal';

export const NO_ARGUMENTS: Table = decodeTable(Buffer.alloc(0));

/** Arguments are stored as an AMQP field table in base64, which keeps each value's type. */
export const encodeArguments = (table: Table): string =>
  Object.keys(table).length === 0 ? '' : encodeTable(table).toString('base64');

export const decodeArguments = (stored: string): Table =>
  stored === '' ? NO_ARGUMENTS : decodeTable(Buffer.from(stored, 'base64'));

/** Arguments as they will be after a restart, and safe from later changes by the caller. */
export const copyArguments = (table: Table = NO_ARGUMENTS): Table =>
  decodeArguments(encodeArguments(table));

const NO_ARGUMENTS_IDENTITY = fieldIdentity(NO_ARGUMENTS);

/** A text that is the same for equal arguments, in whatever order they were given. */
export const argumentsIdentity = (table: Table): string =>
  table === NO_ARGUMENTS ? NO_ARGUMENTS_IDENTITY : fieldIdentity(table);

/** The key of a binding's row: the id of its source, and then its `identity`. */
export const keyOfBinding = ({
  source,
  destination,
  key,
  arguments: args,
}: BindingRecord): string => source + destination + argumentsIdentity(decodeArguments(args)) + key;

export const ID_LENGTH = 12;

/** Random, so that nodes need not agree on a counter. */
export const newId = (): string => randomText((ID_LENGTH * 3) / 4);

function resourceRecord(resource: QueueOrExchange): ResourceRecord {
  const { name, type, autoDelete, log } = resource;
  const transient = resource.durable ? undefined : true;
  const stored = { vhost: resource.vhost.id, arguments: encodeArguments(resource.arguments) };
  return resource.kind === 'exchange'
    ? { name, type, autoDelete, internal: resource.internal, log, transient, ...stored }
    : { name, type, autoDelete, log, transient, owner: resource.ownerName, ...stored };
}

function bindingRecord({
  source,
  destination,
  key,
  arguments: args,
}: KernelBinding): BindingRecord {
  return { source: source.id, destination: destination.id, key, arguments: encodeArguments(args) };
}

/** The catalog change for something that is created or deleted. */
export function changeOf(
  action: 'created' | 'deleted',
  subject: QueueOrExchange | KernelBinding,
): CatalogChange {
  const created = action === 'created';
  if ('kind' in subject) {
    return change(subject.kind, subject.id, created ? resourceRecord(subject) : undefined);
  }
  const key = subject.source.id + subject.identity;
  return change('binding', key, created ? bindingRecord(subject) : undefined);
}
