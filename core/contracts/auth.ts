import type { UserOperations } from './operations.js';
import type { Peer } from './protocol.js';

export interface Credentials {
  readonly username: string;
  /** Absent when the name comes from a verified client certificate. */
  readonly password?: string;
  /** What the protocol knows at login, such as `vhost` and `client_id`. */
  readonly details?: Readonly<Record<string, string>>;
}

export interface User {
  readonly name: string;
  /** Such as `administrator`, `monitoring`, `management` or `impersonator`. */
  readonly tags: readonly string[];
}

export type Permission = 'configure' | 'write' | 'read';

/** What a user asks for: to enter a vhost, or to use an exchange or a queue in it. */
export type AccessRequest =
  | { readonly kind: 'vhost'; readonly vhost: string; readonly peer: Peer }
  | {
      readonly kind: 'exchange' | 'queue';
      readonly vhost: string;
      /** The default exchange goes by `amq.default`. */
      readonly name: string;
      readonly permission: Permission;
    };

/** Publishing to (`write`), or binding from (`read`), an exchange that has topic permissions. */
export interface TopicRequest {
  readonly vhost: string;
  readonly exchange: string;
  readonly permission: 'write' | 'read';
  /** What patterns may refer to: `username`, `vhost` and, in MQTT, `client_id`. */
  readonly variables: Readonly<Record<string, string>>;
}

/**
 * A source of users and their rights. Backends are asked in the order of the config's
 * `authBackends`, or else of their plugins. The first that accepts a login decides that user's
 * rights. An error counts as a refusal.
 */
export interface AuthBackend {
  /** The user, or `undefined` to leave the login to the next backend. */
  authenticate(credentials: Credentials, peer: Peer): User | undefined | Promise<User | undefined>;
  /** A verdict is remembered by the session until `ctx.access.changed()` is called. */
  authorize(user: User, request: AccessRequest): boolean | Promise<boolean>;
  /** A test for routing keys, or `undefined` if the user may use any. It runs for each message. */
  topicFilter?(user: User, request: TopicRequest): TopicFilter | undefined;
  /** Lets operators manage the backend's users. The kernel enforces the limits that these have. */
  readonly users?: UserOperations;
}

export type TopicFilter = (routingKey: string) => boolean | Promise<boolean>;

/** The chain of auth backends. */
export interface AccessControl {
  /** Rejects with `access-refused` unless a backend accepts the login. */
  authenticate(credentials: Credentials, peer: Peer): Promise<User>;
  /** Whether a user that `authenticate` returned may do this. */
  allows(user: User, request: AccessRequest): Promise<boolean>;
  /** Which keys of a topic exchange the user may use, or `undefined` if there is no restriction. */
  topicFilter(user: User, request: TopicRequest): TopicFilter | undefined;
  /**
   * Permissions have changed, so every remembered verdict is dropped. If a user is named, that
   * user's consumers are checked again too, and cancelled where they may no longer read.
   */
  changed(username?: string): void;
}
