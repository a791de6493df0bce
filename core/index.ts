/// <reference types="node" preserve="true" />

// The public API. Built-in plugins use nothing else, so it is enough to write any of them.

export { copyBytes } from './collections/bytes.js';
export { Heap } from './collections/heap.js';
export { jsonPieces } from './collections/json-pieces.js';
export { forEachPaced, mapPaced } from './collections/paced.js';
export { Ring } from './collections/ring.js';
export type * from './contracts/auth.js';
export type * from './contracts/cluster.js';
export type * from './contracts/commands.js';
export type * from './contracts/exchange-type.js';
export type * from './contracts/gate.js';
export type * from './contracts/hooks.js';
export type * from './contracts/host.js';
export type * from './contracts/ledger.js';
export type * from './contracts/operations.js';
export type * from './contracts/plugin.js';
export type * from './contracts/policy.js';
export type * from './contracts/protocol.js';
export type * from './contracts/queue-type.js';
export type * from './contracts/rows.js';
export type * from './contracts/services.js';
export type * from './contracts/session.js';
export type * from './contracts/statistics.js';
export type * from './contracts/storage.js';
export type * from './contracts/topology.js';
export type * from './contracts/web.js';
export { type Broker, createBroker } from './host/broker.js';
export type { BrokerConfig } from './host/config/config.js';
export { anonymousOption, listenerOptions } from './host/network/listener-options.js';
export { Outbox } from './host/network/outbox.js';
export { RABBITMQ_VERSION } from './model/compatibility.js';
export { BrokerError, type ErrorCode } from './model/errors.js';
export { encodeTable, fieldIdentity, fieldKey, fieldType } from './model/field-encoding.js';
export { decodeTable, type FieldValue, type Table } from './model/field-table.js';
export { Message, type MessageFields } from './model/message.js';
export { readName } from './model/names.js';
export { compilePattern, type Pattern } from './model/pattern.js';
export type { Properties } from './model/properties.js';
export { Receipt } from './model/receipt.js';
export { Traffic } from './model/traffic.js';
export { parseInput, parseJson } from './operations/input.js';
export { jsonOf } from './operations/listing.js';
export { messageJson } from './operations/message-json.js';
export { assertMessageSize } from './session/admission.js';
