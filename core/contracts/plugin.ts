import type { Message, MessageFields } from '../message/message.js';
import type { AccessControl, AuthBackend } from './auth.js';
import type { Cluster, Peers } from './cluster.js';
import type { Command } from './commands.js';
import type { ExchangeType, ExchangeTypeOptions } from './exchange-type.js';
import type { GateType } from './gate.js';
import type { Hooks } from './hooks.js';
import type { Host } from './host.js';
import type { Ledger, State } from './ledger.js';
import type { Operations, VhostSwitch } from './operations.js';
import type { PolicyKey } from './policy.js';
import type { Protocol } from './protocol.js';
import type { QueueType } from './queue-type.js';
import type { Clock, Logger, NodeInfo } from './services.js';
import type { Connection, ConnectRequest, Declarations, Visit } from './session.js';
import type { Statistics } from './statistics.js';
import type { Storage, StoredEntry } from './storage.js';
import type { Exchange, Queue, Vhost, Vhosts } from './topology.js';
import type { Page, Route, RouteName } from './web.js';

/** The default export of a plugin's module. */
// biome-ignore lint/suspicious/noExplicitAny: without a schema, options are whatever the config has
export interface Plugin<Options = any> {
  readonly name: string;
  /** One line for listings. */
  readonly description?: string;
  /** The plugins that must run first. They are enabled along with this one. */
  readonly needs?: readonly string[];
  /** A storage starts before all others, and replaces the preset's. A cluster starts next. */
  readonly provides?: 'storage' | 'cluster';
  /** Checks the plugin's options in the config, and fills in their defaults. */
  readonly options?: StandardSchema<Options>;
  /** The version of this API that the plugin is written for. The default, and the only one, is 1. */
  readonly apiVersion?: number;
  /** What it registers takes effect all at once or, if it throws or takes too long, not at all. */
  setup(ctx: PluginContext, options: Options): void | Promise<void>;
  /** Checks what the plugin has stored, changing nothing, and returns a line for each problem. */
  inspect?(dataDirectory: string): Promise<string[]>;
  /** Erases what the plugin has stored, for `warrenctl reset`. A storage without it refuses that. */
  erase?(dataDirectory: string): Promise<void>;
  /**
   * For a storage that lives in the data directory: whether it has data there. A node then refuses
   * to start on that directory with another storage.
   */
  holdsData?(dataDirectory: string): Promise<boolean>;
}

/** A validator that follows https://standardschema.dev, as zod, Valibot and ArkType do. */
export interface StandardSchema<Output> {
  readonly '~standard': {
    readonly validate: (value: unknown) => SchemaResult<Output> | Promise<SchemaResult<Output>>;
  };
}

export type SchemaResult<Output> =
  | { readonly value: Output; readonly issues?: undefined }
  | { readonly issues: readonly SchemaIssue[] };

export interface SchemaIssue {
  readonly message: string;
  readonly path?: readonly (PropertyKey | { readonly key: PropertyKey })[] | undefined;
}

/** What a plugin registers during `setup`. All of it is undone when the plugin is disabled. */
export interface Registrar {
  exchangeType(name: string, type: ExchangeType, options?: ExchangeTypeOptions): void;
  queueType(name: string, type: QueueType): void;
  /** Puts a gate before the queues and exchanges that `type` makes one for. */
  gate(type: GateType): void;
  protocol(name: string, protocol: Protocol): void;
  storage(storage: Storage): void;
  cluster(cluster: Cluster): void;
  auth(backend: AuthBackend): void;
  /** Adds a command to `warrenctl`. */
  command(name: string, command: Command): void;
  /** Adds a route to the HTTP API, as in `GET /reports/:vhost`. */
  route(name: RouteName, route: Route): void;
  /** Adds a page to the web console. */
  page(name: string, page: Page): void;
  /** Lets policies set this key, for the plugin to find in the `policy` of a queue or exchange. */
  policyKey(name: string, key: PolicyKey): void;
  vhostSwitch(name: string, vhostSwitch: VhostSwitch): void;
  /** Listens to a hook, until the function that it returns is called. It can be used at any time. */
  on<Name extends keyof Hooks>(hook: Name, listener: Hooks[Name]): () => void;
  /** Runs `cleanUp` when the plugin is disabled, the last one given first. */
  defer(cleanUp: () => unknown): void;
}

/** What the running plugins have registered of one kind, by name. */
export interface Registered<T> {
  get(name: string): T | undefined;
  names(): string[];
}

/** What a plugin can use of the broker. */
export interface Services {
  readonly node: NodeInfo;
  readonly host: Host;
  readonly statistics: Statistics;
  readonly log: Logger;
  /**
   * The wall clock, in milliseconds since 1970, for times that are stored or shown. It jumps when
   * the machine's time is set. Its timers are cancelled when the plugin is disabled.
   */
  readonly clock: Clock;
  /**
   * The clock for time-outs, heartbeats and intervals, which never jumps. Its times mean nothing
   * outside this process, so do not store them. Its timers are cancelled with the plugin too.
   */
  readonly monotonicClock: Clock;
  readonly peers: Peers;
  readonly vhosts: Vhosts;
  readonly access: AccessControl;
  readonly operations: Operations;
  readonly connections: ReadonlySet<Connection>;
  /** The running protocols by name, for a plugin that brings streams of its own to them. */
  readonly protocols: Registered<Protocol>;
  readonly exchangeTypes: Registered<ExchangeTypeOptions>;
  /** For a plugin that serves HTTP. */
  readonly routes: Registered<Route>;
  readonly pages: Registered<Page>;
  /** Lets a client into a vhost. The connection is closed when the plugin is disabled. */
  connect(request: ConnectRequest): Promise<Connection>;
  /** The topology as a user may change it, for a request that is not a connection. */
  declarations(visit: Visit): Promise<Declarations>;
  /** Makes a message, for a plugin that imports nothing from `warrenmq`. */
  message(fields: MessageFields): Message;
  /** The plugin's durable map of this name. `changed` hears what other nodes do to it. */
  state<Value>(name: string, changed?: (key: string, value?: Value) => void): State<Value>;
  /**
   * Opens the plugin's ledger for a resource. `restore` gets the entries that are there already.
   * It is closed when the plugin is disabled, and emptied when the resource is deleted.
   */
  ledger(resource: Vhost | Exchange | Queue, restore: (entry: StoredEntry) => void): Ledger;
  /** Blocks every publisher, and tells them why, until the function that it returns is called. */
  alarm(reason: string): () => void;
  /** The reasons of the alarms that are raised on this node. */
  alarms(): readonly string[];
}

export interface PluginContext extends Registrar, Services {}
