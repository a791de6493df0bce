import type { JsonObject, Listing } from '../contracts/index.js';
import { NO_ARGUMENTS } from '../kernel/topology/records.js';
import type { KernelVhost } from '../kernel/topology/vhost.js';
import { type FieldValue, narrow, type Table } from '../message/field-table.js';

export const NOTHING: JsonObject = Object.freeze({});

export function listing<Subject, Row>(
  vhostsNamed: (name?: string) => KernelVhost[],
  within: (vhost: KernelVhost) => Iterable<Subject>,
  row: (subject: Subject) => Row | Promise<Row>,
): Listing<Subject, Row> {
  function* across(vhosts: readonly KernelVhost[]): Iterable<Subject> {
    for (const vhost of vhosts) yield* within(vhost);
  }
  return { all: (vhost) => across(vhostsNamed(vhost)), row };
}

function jsonValue(value: FieldValue | undefined): unknown {
  if (typeof value === 'bigint') return narrow(value);
  if (typeof value !== 'object' || value === null) return value;
  if (value instanceof Date) return value.getTime() / 1000;
  if (Buffer.isBuffer(value)) return value.toString();
  return Array.isArray(value) ? value.map(jsonValue) : jsonOf(value as Table);
}

/** Arguments as RabbitMQ shows them in JSON: bytes as text, and a timestamp in seconds. */
export function jsonOf(table: Table): JsonObject {
  if (table === NO_ARGUMENTS) return NOTHING;
  return Object.fromEntries(Object.entries(table).map(([name, value]) => [name, jsonValue(value)]));
}
