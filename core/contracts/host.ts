import type { CommandResult } from './commands.js';
import type { Actor } from './events.js';
import type { Address, Peer } from './protocol.js';

export interface PluginStatus {
  readonly name: string;
  readonly enabled: 'explicitly' | 'implicitly' | 'no';
  readonly running: boolean;
  /** True if the config names the plugin, which then cannot be disabled. */
  readonly fixed: boolean;
  /** Where an outside plugin was found. */
  readonly path?: string | undefined;
  /** Absent unless it is an outside plugin that has had a fault since the process started. */
  readonly faults?: FaultSummary | undefined;
}

/** The uncaught errors, misused receipts and stalls of one plugin. */
export interface FaultSummary {
  readonly count: number;
  /** `time` is in milliseconds since 1970. */
  readonly last: { readonly time: number; readonly message: string };
}

/** A job that has failed, and has not started again. */
export interface FailingJob {
  readonly plugin: string;
  readonly name: string;
  readonly node: string;
  readonly error: string;
}

export interface SwitchOutcome {
  /** All plugins that are enabled now. `added` and `removed` list what has changed. */
  readonly enabled: string[];
  readonly added: string[];
  readonly removed: string[];
  /** A line for each name that was ignored, and for each node that has not made the change. */
  readonly warnings: string[];
}

/** The plugins that run on a node. */
export interface PluginSet {
  readonly all: readonly string[];
  /** Those with exchange types, queue types, gates, ledgers or singleton jobs. */
  readonly forShards: readonly string[];
  /** The same on nodes that have acted on the same switches. Absent during a switch. */
  readonly revision?: string | undefined;
}

/** The process's use of memory, disk and files. Sizes are in bytes. */
export interface Resources {
  /** In milliseconds. */
  readonly uptime: number;
  /**
   * Publishers are blocked when `used` rises above `limit`, or `disk.free` falls below its `limit`.
   * `alarm` is true while the reason of any alarm contains `memory` (for the disk, `disk`).
   */
  readonly memory: { readonly used: number; readonly limit: number; readonly alarm: boolean };
  readonly disk: { readonly free: number; readonly limit: number; readonly alarm: boolean };
  readonly files: { readonly open: number; readonly limit: number };
}

/** What the health checks ask. Each verdict is the reason to fail, or `undefined` to pass. */
export interface Health {
  /** The node is starting, stopping, drained or cut off from its cluster, or its storage fails. */
  outOfService(): string | undefined;
  /** A new client would be refused: the node is out of service, full, or has no listener for it. */
  notReady(): string | undefined;
  /** Stopping this node would leave the queues of its cluster without a node. */
  quorumCritical(): string | undefined;
  /** A plugin that is enabled in the cluster, or runs on another node, does not run here. */
  missingPlugins(): string | undefined;
  /** The certificates that the listeners use now. */
  certificates(): readonly CertificateInUse[];
}

export interface CertificateInUse {
  readonly listener: Address;
  readonly file: string;
  /** When the first certificate of the file's chain to expire does, in milliseconds since 1970. */
  readonly expires: number;
}

/** The headers of an HTTP request, by their names in lower case. */
export type HttpHeaders = Readonly<Record<string, string | string[] | undefined>>;

/**
 * The process that runs the kernel. `command` and `switchPlugin` wait until no plugin is starting
 * or stopping, so awaiting them in `setup` or in a clean-up would deadlock.
 */
export interface Host {
  /** The listeners that are bound. */
  addresses(): readonly Address[];
  /**
   * The client behind an HTTP request, by the `X-Forwarded-For` of `trustedProxies`. A request that
   * another proxy has forwarded keeps the proxy's address, but never counts as loopback.
   */
  clientOf(peer: Peer, headers: HttpHeaders): Peer;
  readonly health: Health;
  resources(): Promise<Resources>;
  /** Runs a command line of `warrenctl`. */
  command(argv: readonly string[], actor?: Actor): Promise<CommandResult>;
  /** The built-in plugins, and the outside ones that an operator has named on this machine. */
  plugins(): Promise<PluginStatus[]>;
  runningPlugins(): PluginSet;
  /** The description of a built-in or running plugin. It never loads outside code. */
  describePlugin(name: string): Promise<string | undefined>;
  /** Those of `ctx.job`, on every node. The jobs of parameters are in `parameters.withStatus`. */
  failingJobs(): Promise<FailingJob[]>;
  /** Switches one of `plugins()` on every node. A path or a package name fails with `not-found`. */
  switchPlugin(name: string, enabled: boolean, actor?: Actor): Promise<SwitchOutcome>;
}
