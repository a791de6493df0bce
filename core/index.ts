// The public API. Built-in plugins use nothing else, so it is enough to write any of them.

export { copyBytes } from './collections/bytes.js';
export { Heap } from './collections/heap.js';
export { Ring } from './collections/ring.js';
export type * from './contracts/auth.js';
export type * from './contracts/commands.js';
export type * from './contracts/exchange-type.js';
export type * from './contracts/hooks.js';
export type * from './contracts/ledger.js';
export type * from './contracts/plugin.js';
export type * from './contracts/protocol.js';
export type * from './contracts/queue-type.js';
export type * from './contracts/services.js';
export type * from './contracts/session.js';
export type * from './contracts/storage.js';
export type * from './contracts/topology.js';
export { type Broker, createBroker } from './host/broker.js';
export type { BrokerConfig } from './host/config.js';
export { listenerOptions } from './host/listener-options.js';
export { Outbox } from './host/outbox.js';
export { BrokerError, type ErrorCode } from './model/errors.js';
export { encodeTable, fieldIdentity, fieldType } from './model/field-encoding.js';
export { decodeTable, type FieldValue, type Table } from './model/field-table.js';
export { Message, type MessageFields } from './model/message.js';
export { compilePattern, type Pattern } from './model/pattern.js';
export type { Properties } from './model/properties.js';
export { Receipt } from './model/receipt.js';
export { assertMessageSize } from './session/admission.js';
