/// <reference types="node" preserve="true" />

// The public API. Built-in plugins use nothing else, so it is enough to write any of them.
// A type is named if plugins need its name; others are reached as in `PluginContext['host']`.

export { RABBITMQ_VERSION } from './admin/compatibility.js';
export { parseInput, parseJson } from './admin/input.js';
export { jsonOf } from './admin/listing.js';
export { messageJson } from './admin/message-json.js';
export { copyBytes } from './collections/bytes.js';
export { Deferred } from './collections/deferred.js';
export { Heap } from './collections/heap.js';
export { decodeJson, encodeJson } from './collections/json.js';
export { jsonPieces } from './collections/json-pieces.js';
export { forEachPaced, giveWay, mapPaced } from './collections/paced.js';
export { Ring } from './collections/ring.js';
export { SerialQueue } from './collections/serial-queue.js';
export type {
  AccessControl,
  AccessRequest,
  AuthBackend,
  Credentials,
  Permission,
  TopicFilter,
  TopicRequest,
  User,
} from './contracts/auth.js';
export type { Cluster, Member, NodeState, Peers, SharedCatalog } from './contracts/cluster.js';
export type { Command, CommandCall, CommandResult } from './contracts/commands.js';
export type {
  ExchangeType,
  ExchangeTypeOptions,
  Router,
  RoutingExchange,
} from './contracts/exchange-type.js';
export type { Gate, GateServices, GateType } from './contracts/gate.js';
export type { Hooks, Routing, TopologyChange } from './contracts/hooks.js';
export type { Resources } from './contracts/host.js';
export type { Ledger, State } from './contracts/ledger.js';
export type {
  LimitOperations,
  Operations,
  PermissionFilter,
  QueueOperations,
  UserOperations,
  VhostSwitch,
} from './contracts/operations.js';
export type {
  Plugin,
  PluginContext,
  Registrar,
  Services,
  StandardSchema,
} from './contracts/plugin.js';
export type { EffectivePolicy, PolicyKey } from './contracts/policy.js';
export type { Address, ListenerOptions, Peer, Protocol } from './contracts/protocol.js';
export type {
  Browsed,
  BrowsedPage,
  Consumer,
  DeathReason,
  Fetched,
  Outcome,
  QueueBackend,
  QueueServices,
  QueueStats,
  QueueType,
  Watch,
  Watcher,
  Withdrawal,
  WithdrawalReport,
} from './contracts/queue-type.js';
export type {
  BindingRow,
  ChannelRow,
  ConnectionRow,
  ConsumerRow,
  ExchangeRow,
  GlobalParameterRow,
  JsonObject,
  LimitValues,
  ParameterRow,
  PermissionRow,
  PolicyPreviewRow,
  PolicyRow,
  QueueRow,
  TopicPermissionRow,
  UserRow,
  VhostRow,
} from './contracts/rows.js';
export type { Clock, Limits, Logger, Timer } from './contracts/services.js';
export type {
  Client,
  Connection,
  ConnectRequest,
  ConsumeOptions,
  Declarations,
  Delivery,
  PublishOptions,
  QueueSummary,
  Session,
  Subscription,
  Transaction,
  TransactionOptions,
  Visit,
  Work,
} from './contracts/session.js';
export type { Churn } from './contracts/statistics.js';
export type {
  CatalogChange,
  CatalogStore,
  Log,
  LogEvents,
  Storage,
  StoredEntry,
} from './contracts/storage.js';
export type {
  Admit,
  Binding,
  BindingDeclaration,
  DeleteConditions,
  Exchange,
  ExchangeDeclaration,
  Queue,
  QueueDeclaration,
  Vhost,
  Vhosts,
} from './contracts/topology.js';
export type { Page, Route, RouteName, RouteRequest, Tag } from './contracts/web.js';
export { type Broker, createBroker } from './host/broker.js';
export type { BrokerConfig } from './host/config/config.js';
export { anonymousOption, listenerOptions } from './host/network/listener-options.js';
export { assertMessageSize } from './kernel/session/admission.js';
export { BrokerError, type ErrorCode } from './message/errors.js';
export { encodeTable, fieldIdentity, fieldKey, fieldType } from './message/field-encoding.js';
export { decodeTable, type FieldValue, type Table } from './message/field-table.js';
export { Message, type MessageFields } from './message/message.js';
export { readName } from './message/names.js';
export type { Properties } from './message/properties.js';
export { Receipt } from './message/receipt.js';
export { Traffic } from './message/traffic.js';
export { IdleTimer } from './toolkit/idle-timer.js';
export { Inbox, type InboxReader } from './toolkit/inbox.js';
export { Outbox } from './toolkit/outbox.js';
export { compilePattern, type Pattern } from './toolkit/pattern.js';
export { Republisher, type RepublishSource } from './toolkit/republisher.js';
export { stopServing } from './toolkit/stop-serving.js';
export { TimedJob } from './toolkit/timed-job.js';
