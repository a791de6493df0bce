import type { Permission, User } from './auth.js';
import type { Vhost } from './topology.js';

/** What a user must be tagged with. Each includes `management`, and `administrator` all. */
export type Tag = 'management' | 'policymaker' | 'monitoring' | 'administrator';

/** `GET`, `PUT`, `POST` or `DELETE`, and a path under `/api` in which `:name` is a parameter. */
export type RouteName = `${'GET' | 'PUT' | 'POST' | 'DELETE'} /${string}`;

/** A route of the HTTP API. It is served while some plugin, such as `management`, serves one. */
export interface Route {
  readonly tag: Tag;
  /** Returns JSON, or nothing for 204. The code of what it throws decides the status. */
  handle(request: RouteRequest): unknown;
}

export interface RouteRequest {
  readonly user: User;
  readonly params: Readonly<Record<string, string | undefined>>;
  readonly query: Readonly<Record<string, string | undefined>>;
  readonly body: unknown;
  /** What the path's `:vhost` names. The user is known to have access to it. */
  readonly vhost: Vhost;
  /** Whether the user has a permission for an exchange or a queue in that vhost. */
  may(permission: Permission, kind: 'exchange' | 'queue', name: string): Promise<boolean>;
  /** Rejects with `access-refused` unless the user has it. */
  require(permission: Permission, kind: 'exchange' | 'queue', name: string): Promise<void>;
}

/** A page of the web console: a table over routes, in whose paths `:vhost` is the chosen vhost. */
export interface Page {
  readonly title: string;
  readonly description?: string;
  readonly tag: Tag;
  /** The path whose `GET` gives the rows. */
  readonly source: string;
  readonly columns: readonly string[];
  /** Makes it a live log: newer rows are asked for with `?after=` the last value of this field. */
  readonly follow?: string;
  /** A text box, whose value goes to `source` as a query parameter. */
  readonly search?: { readonly label: string; readonly parameter: string };
  /** A switch: `GET` gives its state in `field`, `PUT` turns it on and `DELETE` off. */
  readonly toggle?: { readonly label: string; readonly path: string; readonly field: string };
  /** Buttons on each row, whose fields fill in the path's other parameters. */
  readonly rowActions?: readonly {
    readonly label: string;
    readonly method: 'PUT' | 'POST' | 'DELETE';
    readonly path: string;
    readonly confirm?: boolean;
  }[];
}
