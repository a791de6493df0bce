import type { ExchangeDeclaration, QueueDeclaration } from '../../contracts/index.js';
import { BrokerError } from '../../message/errors.js';
import { fieldIdentity, fieldType } from '../../message/field-encoding.js';
import type { FieldValue, Table } from '../../message/field-table.js';
import { ALTERNATE, type KernelExchange } from './exchange.js';
import type { KernelQueue } from './queue.js';
import { NO_ARGUMENTS } from './records.js';

/** Refuses to declare an exchange again in another way. */
export function assertSameExchange(
  exchange: KernelExchange,
  declaration: ExchangeDeclaration,
): void {
  const { label } = exchange;
  assertSame('type', label, declaration.type, exchange.type);
  assertSame('durable', label, declaration.durable ?? false, exchange.durable);
  assertSame('auto_delete', label, declaration.autoDelete ?? false, exchange.autoDelete);
  assertSame('internal', label, declaration.internal ?? false, exchange.internal);
  const names = [...exchange.types.values()].flatMap((type) => type.significantArguments ?? []);
  const received = declaration.arguments ?? NO_ARGUMENTS;
  assertSameArguments([ALTERNATE, ...names], label, received, exchange.arguments);
}

/** Refuses to declare a queue again in another way. */
export function assertSameQueue(
  queue: KernelQueue,
  declaration: QueueDeclaration & { type: string },
  significantArguments: readonly string[],
): void {
  const { label } = queue;
  if (!queue.owner) assertSame('durable', label, declaration.durable ?? false, queue.durable);
  assertSame('auto_delete', label, declaration.autoDelete ?? false, queue.autoDelete);
  // If several differ, the error names the first in the queue type's order.
  const received = declaration.arguments ?? NO_ARGUMENTS;
  for (const name of [...significantArguments, 'x-queue-type']) {
    if (name === 'x-queue-type') assertSame(name, label, declaration.type, queue.type);
    else assertSameArguments([name], label, received, queue.arguments);
  }
}

const shown = (value: FieldValue | undefined): string =>
  `'${typeof value === 'string' ? value : fieldIdentity(value ?? undefined)}'`;

function inequivalent(name: string, label: string, received: string, current: string): BrokerError {
  return new BrokerError(
    'precondition-failed',
    `inequivalent arg '${name}' for ${label}: received ${received} but current is ${current}`,
  );
}

function assertSame(name: string, label: string, received: unknown, current: unknown): void {
  if (received !== current) throw inequivalent(name, label, `'${received}'`, `'${current}'`);
}

function assertSameArguments(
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
      if (value === undefined || (plain && value === null)) return 'none';
      const text = shown(value);
      return plain ? text : `the value ${text} of type '${fieldType(table, name)}'`;
    };
    throw inequivalent(name, label, show(received), show(current));
  }
}
