import { BrokerError } from './errors.js';
import { fieldIdentity, fieldType } from './field-encoding.js';
import type { Table } from './field-table.js';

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
    const alike = typeof received[name] === typeof current[name];
    const show = (table: Table): string => {
      const value = table[name];
      if (value === undefined) return 'none';
      const text = `'${typeof value === 'string' ? value : fieldIdentity(value)}'`;
      return alike ? text : `the value ${text} of type '${fieldType(table, name)}'`;
    };
    throw inequivalent(name, label, show(received), show(current));
  }
}
