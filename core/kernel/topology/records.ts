import { randomBytes } from 'node:crypto';
import type { CatalogChange } from '../../contracts/storage.js';
import type { QueueDeclaration } from '../../contracts/topology.js';
import { encodeTable } from '../../message/field-encoding.js';
import { decodeTable, type Table } from '../../message/field-table.js';
import { change } from '../store/catalog.js';
import type { LiveExchange } from './exchange.js';
import type { LiveQueue } from './queue.js';

// The catalog's rows. They are a stored format: a later version may add fields, and no more.

export interface VhostRecord {
  readonly name: string;
}

interface ResourceRecord {
  /** The id of the vhost. */
  readonly vhost: string;
  readonly name: string;
  readonly type: string;
  readonly autoDelete: boolean;
  readonly arguments: string;
  /** The name of the log that holds its messages. */
  readonly log: string;
  /** It is not durable, and stored only for the other nodes of a cluster to know. */
  readonly transient?: true | undefined;
}

export interface ExchangeRecord extends ResourceRecord {
  readonly internal: boolean;
}

export interface QueueRecord extends ResourceRecord {
  /** The name of the connection that an exclusive queue belongs to. */
  readonly owner?: string | undefined;
}

export interface BindingRecord {
  /** The ids of the two ends. */
  readonly source: string;
  readonly destination: string;
  readonly key: string;
  readonly arguments: string;
}

export const NO_ARGUMENTS: Table = decodeTable(Buffer.alloc(0));

/** Arguments are stored as an AMQP field table in base64, which keeps each value's type. */
export const storeArguments = (table: Table): string => encodeTable(table).toString('base64');

export const loadArguments = (stored: string): Table =>
  stored === '' ? NO_ARGUMENTS : decodeTable(Buffer.from(stored, 'base64'));

/** Arguments as they will be after a restart, and safe from later changes by the caller. */
export const ownArguments = (table: Table = NO_ARGUMENTS): Table =>
  loadArguments(storeArguments(table));

export const ID_LENGTH = 12;

/** Random, so that nodes need not agree on a counter. */
export const newId = (): string => randomBytes((ID_LENGTH * 3) / 4).toString('base64url');

/** The catalog changes that store an exchange or a queue or, if not `present`, delete it. */
export function changesOf(resource: LiveExchange | LiveQueue, present: boolean): CatalogChange[] {
  if (!resource.catalogued) return [];
  return [change(resource.kind, resource.id, present ? recordOf(resource) : undefined)];
}

function recordOf(resource: LiveExchange | LiveQueue): ExchangeRecord | QueueRecord {
  const { name, type, autoDelete, log } = resource;
  const transient = resource.durable ? undefined : true;
  const stored = { vhost: resource.vhost.id, arguments: storeArguments(resource.arguments) };
  return resource.kind === 'exchange'
    ? { name, type, autoDelete, internal: resource.internal, log, transient, ...stored }
    : { name, type, autoDelete, log, transient, owner: resource.ownerName, ...stored };
}

export function queueTypeOf({ type, arguments: args }: QueueDeclaration): string {
  const named = type ?? String(args?.['x-queue-type']);
  // RabbitMQ has exported definitions that spell out "undefined", and takes them back.
  return named === 'undefined' ? 'classic' : named;
}
