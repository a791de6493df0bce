import type {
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
} from './rows.js';
import type { Connection, Session, Subscription } from './session.js';
import type { Binding, Exchange, Queue, Vhost } from './topology.js';

/**
 * What an operator can do, for `warrenctl` and the HTTP API alike. No right is checked here.
 *
 * Whatever is typed `unknown` is JSON from outside, in the form of RabbitMQ's HTTP API, and is
 * refused with `precondition-failed` if it is invalid. A missing vhost or user, and deleting what
 * is not there, is `not-found`. A change resolves once it is durable and in force.
 */
export interface Operations {
  readonly vhosts: VhostOperations;
  readonly exchanges: Listing<Exchange, ExchangeRow>;
  /** Hidden queues are left out. */
  readonly queues: QueueOperations;
  /** The binding that each queue has from the default exchange is among them. */
  readonly bindings: Listing<Binding, BindingRow>;
  readonly connections: Listing<Connection, ConnectionRow>;
  readonly channels: Listing<Session, ChannelRow>;
  readonly consumers: Listing<Subscription, ConsumerRow>;
  readonly policies: PolicyOperations;
  readonly operatorPolicies: PolicyOperations;
  readonly parameters: ParameterOperations;
  readonly globalParameters: GlobalParameterOperations;
  /** `max-connections` and `max-queues`, by vhost. */
  readonly vhostLimits: LimitOperations;
  /** Those of the first auth backend that keeps users. Without one it throws `not-implemented`. */
  readonly users: UserOperations;
  readonly definitions: DefinitionOperations;
}

/** Whether a `set` made something new, rather than replacing it. */
export type Created = boolean;

/** Things of one kind, in one vhost or by default in all. */
export interface Listing<Subject, Row> {
  /** The live objects. Go through them with `mapPaced`, as there may be millions. */
  all(vhost?: string): Iterable<Subject>;
  row(subject: Subject): Row | Promise<Row>;
}

export interface QueueOperations extends Listing<Queue, QueueRow> {
  /** The `timestamp` of the oldest ready message. It is not in the row, as it may take a read. */
  headTimestamp(queue: Queue): Promise<number | bigint | undefined>;
}

export interface VhostOperations extends Listing<Vhost, VhostRow> {
  /**
   * Creates or updates it, from any of `description`, `tags`, `default_queue_type`, `tracing` and
   * `protected_from_deletion`.
   */
  set(name: string, metadata?: unknown): Promise<Created>;
  /** Closes its connections, and deletes all that is in it. A protected vhost is refused. */
  delete(name: string): Promise<void>;
}

/** Something that a plugin can turn on for a vhost. It is a field of the row, and of `set`. */
export interface VhostSwitch {
  isOn(vhost: Vhost): boolean;
  set(vhost: Vhost, on: boolean): Promise<void>;
}

export interface PolicyOperations {
  list(vhost?: string): PolicyRow[];
  /** From `pattern`, `definition` and, optionally, `priority` and `apply-to`. */
  set(vhost: string, name: string, policy: unknown): Promise<Created>;
  /** Checks a policy as `set` does, and tells what would gain, keep or lose it. Nothing changes. */
  preview(vhost: string, name: string, policy: unknown): Promise<PolicyPreviewRow[]>;
  delete(vhost: string, name: string): Promise<void>;
}

/** As in RabbitMQ, operator policies and vhost limits are also listed, and set, as parameters. */
export interface ParameterOperations {
  list(vhost?: string): ParameterRow[];
  set(vhost: string, component: string, name: string, value: unknown): Promise<Created>;
  delete(vhost: string, component: string, name: string): Promise<void>;
}

export interface GlobalParameterOperations {
  list(): GlobalParameterRow[];
  set(name: string, value: unknown): Promise<Created>;
  delete(name: string): Promise<void>;
}

/** The limits of vhosts or of users. A negative limit is none. */
export interface LimitOperations {
  get(owner: string): LimitValues;
  /** Sets the limits that the object names, and keeps the others. */
  set(owner: string, limits: unknown): Promise<void>;
  /** Clears one limit, or all. */
  clear(owner: string, limit?: string): Promise<void>;
}

/** Which permissions to list. */
export interface PermissionFilter {
  readonly user?: string | undefined;
  readonly vhost?: string | undefined;
}

/** What an auth backend offers if it keeps users of its own. */
export interface UserOperations {
  list(): UserRow[];
  get(name: string): UserRow | undefined;
  /**
   * From `tags` (a list, or text with commas) and either `password`, or `password_hash` with
   * `hashing_algorithm`. What is left out stays as it is; an empty hash matches no password.
   */
  set(name: string, user: unknown): Promise<Created>;
  /** Closes the user's connections too. */
  delete(name: string): Promise<void>;
  /** `max-connections` and `max-channels`, by user. */
  readonly limits: LimitOperations;
  readonly permissions: {
    list(filter?: PermissionFilter): PermissionRow[];
    /** From the patterns `configure`, `write` and `read`. */
    set(vhost: string, user: string, patterns: unknown): Promise<Created>;
    delete(vhost: string, user: string): Promise<void>;
  };
  readonly topicPermissions: {
    list(filter?: PermissionFilter): TopicPermissionRow[];
    /** From `exchange` and the patterns `write` and `read`. */
    set(vhost: string, user: string, patterns: unknown): Promise<Created>;
    /** Those for one exchange, or for all. */
    delete(vhost: string, user: string, exchange?: string): Promise<void>;
  };
  /**
   * Checks the `users`, `permissions` and `topic_permissions` of a definitions file, given the
   * vhosts that there will be. It changes nothing: the function that it resolves with does.
   */
  prepareImport(definitions: JsonObject, vhosts: ReadonlySet<string>): Promise<() => Promise<void>>;
}

/** RabbitMQ's definitions: of the whole broker or, with `vhost`, of that vhost alone. */
export interface DefinitionOperations {
  export(vhost?: string): Promise<JsonObject>;
  /** Adds to what there is. If one entry is refused nothing changes, and the error names it. */
  import(definitions: unknown, vhost?: string): Promise<void>;
}
