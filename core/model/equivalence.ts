import { BrokerError } from './errors.js';
import { fieldIdentity, fieldType } from './field-encoding.js';
import type { FieldValue, Table } from './field-table.js';

const shown = (value: FieldValue | undefined): string =>
  `'${typeof value === 'string' ? value : fieldIdentity(value)}'`;

function inequivalent(name: string, label: string, received: string, current: string): BrokerError {
  return new BrokerError(
    'precondition-failed',
    `inequivalent arg '${name}' for ${label}: received ${received} but current is ${current}`,
  );
}

/** Refuses to declare a resource again with another type or flag. */
export function assertSame(name: string, label: string, received: unknown, current: unknown): void {
  if (received !== current) throw inequivalent(name, label, `'${received}'`, `'${current}'`);
}

/** Refuses to declare a resource again with another value for one of the named arguments. */
export function assertSameArguments(
  names: readonly string[],
  label: string,
  received: Table,
  current: Table,
): void {
  for (const name of names) {
    if (fieldIdentity(received[name]) === fieldIdentity(current[name])) continue;
    // As in RabbitMQ, two values are shown without their types, unless they would look the same.
    const both = received[name] !== undefined && current[name] !== undefined;
    const plain = both && shown(received[name]) !== shown(current[name]);
    const show = (table: Table): string => {
      const value = table[name];
      if (value === undefined) return 'none';
      const text = shown(value);
      return plain ? text : `the value ${text} of type '${fieldType(table, name)}'`;
    };
    throw inequivalent(name, label, show(received), show(current));
  }
}
