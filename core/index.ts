/// <reference types="node" preserve="true" />

// The public API. Built-in plugins use nothing else, so it is enough to write any of them.

export { type Columns, tabulate } from './admin/commands/columns.js';
export { FEATURE_FLAGS, RABBITMQ_VERSION } from './admin/compatibility.js';
export { decodeText, parseInput, parseJson, parseJsonPaced } from './admin/input.js';
export { protocolNamed, protocolOf } from './admin/listener-names.js';
export { jsonOf } from './admin/listing.js';
export { messageJson } from './admin/message-json.js';
export { firstIndexWhere } from './collections/binary-search.js';
export { copyBytes } from './collections/bytes.js';
export { Deferred } from './collections/deferred.js';
export { EMPTY_HASH, extendHash, hashText } from './collections/hash-code.js';
export { HashTable } from './collections/hash-table.js';
export { Heap } from './collections/heap.js';
export { decodeJson, encodeJson } from './collections/json.js';
export { jsonPieces } from './collections/json-pieces.js';
export { LargeMap } from './collections/large-map.js';
export {
  forEachPaced,
  giveWay,
  mapPaced,
  startEachPaced,
  waitAtMost,
} from './collections/paced.js';
export { Ring } from './collections/ring.js';
export { SequenceMap } from './collections/sequence-map.js';
export { SerialQueue } from './collections/serial-queue.js';
export { Slots } from './collections/slots.js';
export { TimeSlice } from './collections/time-slice.js';
export type * from './contracts/index.js';
export { type Broker, createBroker } from './host/broker.js';
export type { BrokerConfig } from './host/config/config.js';
export { anonymousOption, listenerOptions, saslOptions } from './host/network/listener-options.js';
export { redacted } from './kernel/registry/redaction.js';
export { MemoryBudget } from './kernel/runtime/memory-budget.js';
export { assertMessageSize, MessageSizeError } from './kernel/topology/message-checks.js';
export {
  BrokerError,
  DeclarationError,
  type ErrorCode,
  QueueLimitError,
} from './message/errors.js';
export { encodeTable, fieldIdentity, fieldKey, fieldType } from './message/field-encoding.js';
export { decodeTable, type FieldValue, type Table } from './message/field-table.js';
export { Message, type MessageFields } from './message/message.js';
export { readName } from './message/names.js';
export type { Properties } from './message/properties.js';
export { Receipt } from './message/receipt.js';
export { Traffic } from './message/traffic.js';
export { type Backoff, backoffMs } from './toolkit/backoff.js';
export {
  BufferedStream,
  type BufferedStreamOptions,
  type ChunkWrite,
  type StreamChanges,
} from './toolkit/buffered-stream.js';
export { intermediatesOf } from './toolkit/certificate-chain.js';
export { Column } from './toolkit/column.js';
export { DecisionCache, type DecisionCacheOptions } from './toolkit/decision-cache.js';
export { type DeliveryHolder, DeliveryMemory } from './toolkit/delivery-memory.js';
export { DirectReads } from './toolkit/direct-reads.js';
export { ForwardingDeclarations } from './toolkit/forwarding-declarations.js';
export { FrameAdmission } from './toolkit/frame-admission.js';
export { GetLimiter } from './toolkit/get-limiter.js';
export { logInOverHttp } from './toolkit/http-login.js';
export { IdleTimer } from './toolkit/idle-timer.js';
export { Inbox, type InboxReader } from './toolkit/inbox.js';
export { Outbox } from './toolkit/outbox.js';
export { compilePattern, type Pattern } from './toolkit/pattern.js';
export { RecordFile, type RecordFileOptions } from './toolkit/record-file.js';
export { Republisher, type RepublishSource } from './toolkit/republisher.js';
export { offeredMechanisms, type SaslOptions, saslCredentials } from './toolkit/sasl.js';
export { SendWindow } from './toolkit/send-window.js';
export { stopServing } from './toolkit/stop-serving.js';
export { SystemExchange } from './toolkit/system-exchange.js';
export { TimedJob } from './toolkit/timed-job.js';
