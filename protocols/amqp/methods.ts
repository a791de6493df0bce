import type { Table } from 'warrenmq';

export interface FieldTypes {
  bit: boolean;
  octet: number;
  short: number;
  long: number;
  longlong: number;
  shortstr: string;
  longstr: Buffer;
  table: Table;
}

const close = { code: 'short', text: 'shortstr', classId: 'short', methodId: 'short' } as const;
const tuning = { channelMax: 'short', frameMax: 'long', heartbeat: 'short' } as const;
const onExchange = { ticket: 'short', exchange: 'shortstr' } as const;
const onQueue = { ticket: 'short', queue: 'shortstr' } as const;
const ending = { nowait: 'bit', arguments: 'table' } as const;
const exchangeBinding = {
  ticket: 'short',
  destination: 'shortstr',
  source: 'shortstr',
  key: 'shortstr',
  ...ending,
} as const;
const queueBinding = { ...onQueue, exchange: 'shortstr', key: 'shortstr' } as const;

/**
 * AMQP 0-9-1 with RabbitMQ's extensions: the class id, the method id, and the fields in order.
 * The methods that carry content are read and written in place, and so are not listed.
 */
export const methods = {
  'connection.start': [
    10,
    10,
    {
      major: 'octet',
      minor: 'octet',
      properties: 'table',
      mechanisms: 'longstr',
      locales: 'longstr',
    },
  ],
  'connection.start-ok': [
    10,
    11,
    { properties: 'table', mechanism: 'shortstr', response: 'longstr', locale: 'shortstr' },
  ],
  'connection.tune': [10, 30, tuning],
  'connection.tune-ok': [10, 31, tuning],
  'connection.open': [10, 40, { vhost: 'shortstr', capabilities: 'shortstr', insist: 'bit' }],
  'connection.open-ok': [10, 41, { knownHosts: 'shortstr' }],
  'connection.close': [10, 50, close],
  'connection.close-ok': [10, 51, {}],
  'connection.blocked': [10, 60, { reason: 'shortstr' }],
  'connection.unblocked': [10, 61, {}],
  'connection.update-secret': [10, 70, { secret: 'longstr', reason: 'shortstr' }],
  'connection.update-secret-ok': [10, 71, {}],

  'channel.open': [20, 10, { outOfBand: 'shortstr' }],
  'channel.open-ok': [20, 11, { id: 'longstr' }],
  'channel.flow': [20, 20, { active: 'bit' }],
  'channel.flow-ok': [20, 21, { active: 'bit' }],
  'channel.close': [20, 40, close],
  'channel.close-ok': [20, 41, {}],

  'access.request': [30, 10, { realm: 'shortstr', rights: 'octet' }],
  'access.request-ok': [30, 11, { ticket: 'short' }],

  'exchange.declare': [
    40,
    10,
    {
      ...onExchange,
      type: 'shortstr',
      passive: 'bit',
      durable: 'bit',
      autoDelete: 'bit',
      internal: 'bit',
      ...ending,
    },
  ],
  'exchange.declare-ok': [40, 11, {}],
  'exchange.delete': [40, 20, { ...onExchange, ifUnused: 'bit', nowait: 'bit' }],
  'exchange.delete-ok': [40, 21, {}],
  'exchange.bind': [40, 30, exchangeBinding],
  'exchange.bind-ok': [40, 31, {}],
  'exchange.unbind': [40, 40, exchangeBinding],
  'exchange.unbind-ok': [40, 51, {}],

  'queue.declare': [
    50,
    10,
    { ...onQueue, passive: 'bit', durable: 'bit', exclusive: 'bit', autoDelete: 'bit', ...ending },
  ],
  'queue.declare-ok': [50, 11, { name: 'shortstr', messages: 'long', consumers: 'long' }],
  'queue.bind': [50, 20, { ...queueBinding, ...ending }],
  'queue.bind-ok': [50, 21, {}],
  'queue.purge': [50, 30, { ...onQueue, nowait: 'bit' }],
  'queue.purge-ok': [50, 31, { messages: 'long' }],
  'queue.delete': [50, 40, { ...onQueue, ifUnused: 'bit', ifEmpty: 'bit', nowait: 'bit' }],
  'queue.delete-ok': [50, 41, { messages: 'long' }],
  'queue.unbind': [50, 50, { ...queueBinding, arguments: 'table' }],
  'queue.unbind-ok': [50, 51, {}],

  'basic.qos': [60, 10, { size: 'long', count: 'short', global: 'bit' }],
  'basic.qos-ok': [60, 11, {}],
  'basic.consume': [
    60,
    20,
    { ...onQueue, tag: 'shortstr', noLocal: 'bit', noAck: 'bit', exclusive: 'bit', ...ending },
  ],
  'basic.consume-ok': [60, 21, { tag: 'shortstr' }],
  'basic.cancel': [60, 30, { tag: 'shortstr', nowait: 'bit' }],
  'basic.cancel-ok': [60, 31, { tag: 'shortstr' }],
  'basic.get': [60, 70, { ...onQueue, noAck: 'bit' }],
  'basic.get-empty': [60, 72, { clusterId: 'shortstr' }],
  'basic.ack': [60, 80, { tag: 'longlong', multiple: 'bit' }],
  'basic.reject': [60, 90, { tag: 'longlong', requeue: 'bit' }],
  'basic.recover-async': [60, 100, { requeue: 'bit' }],
  'basic.recover': [60, 110, { requeue: 'bit' }],
  'basic.recover-ok': [60, 111, {}],
  'basic.nack': [60, 120, { tag: 'longlong', multiple: 'bit', requeue: 'bit' }],

  'confirm.select': [85, 10, { nowait: 'bit' }],
  'confirm.select-ok': [85, 11, {}],

  'tx.select': [90, 10, {}],
  'tx.select-ok': [90, 11, {}],
  'tx.commit': [90, 20, {}],
  'tx.commit-ok': [90, 21, {}],
  'tx.rollback': [90, 30, {}],
  'tx.rollback-ok': [90, 31, {}],
} as const;

export type MethodName = keyof typeof methods;

type Layout<Name extends MethodName> = (typeof methods)[Name][2];

export type Fields<Name extends MethodName> = {
  readonly [Field in keyof Layout<Name>]: FieldTypes[Layout<Name>[Field] & keyof FieldTypes];
};

/** A decoded method. `id` is its class and method ids in one number, as they are on the wire. */
export type Method = {
  [Name in MethodName]: { readonly name: Name; readonly id: number; readonly fields: Fields<Name> };
}[MethodName];

export const methodId = (classId: number, method: number): number => (classId << 16) | method;

export const BASIC = 60;
export const PUBLISH = methodId(BASIC, 40);
export const RETURN = methodId(BASIC, 50);
export const DELIVER = methodId(BASIC, 60);
export const GET_OK = methodId(BASIC, 71);
export const ACK = methodId(BASIC, 80);
export const NACK = methodId(BASIC, 120);
