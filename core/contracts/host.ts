import type { CommandResult } from './commands.js';
import type { Address } from './protocol.js';

export interface PluginStatus {
  readonly name: string;
  readonly enabled: 'explicitly' | 'implicitly' | 'no';
  readonly running: boolean;
  /** The config has it, so it cannot be disabled. */
  readonly fixed: boolean;
  /** Where an outside plugin was found. */
  readonly path?: string | undefined;
}

export interface SwitchOutcome {
  /** Every plugin that is enabled now, and the difference to before. */
  readonly enabled: string[];
  readonly added: string[];
  readonly removed: string[];
  /** A line for each name that was ignored. */
  readonly warnings: string[];
}

/** What the process uses of its machine. Sizes are in bytes. */
export interface Resources {
  /** In milliseconds. */
  readonly uptime: number;
  /** Past `limit`, publishers are blocked. `alarm` is any whose reason names `memory`, or `disk`. */
  readonly memory: { readonly used: number; readonly limit: number; readonly alarm: boolean };
  readonly disk: { readonly free: number; readonly limit: number; readonly alarm: boolean };
  readonly files: { readonly open: number; readonly limit: number };
}

/**
 * The program around the kernel. Commands and the plugin switch wait until no plugin is starting or
 * stopping, so `setup` and clean-ups must not await them.
 */
export interface Host {
  /** The listeners that are bound. */
  addresses(): readonly Address[];
  resources(): Promise<Resources>;
  /** Runs a command line of `warrenctl`. */
  command(argv: readonly string[]): Promise<CommandResult>;
  /** The built-in plugins, and the outside ones that an operator has named on this machine. */
  plugins(): Promise<PluginStatus[]>;
  /** The description of a built-in or running plugin. It never loads outside code. */
  describePlugin(name: string): Promise<string | undefined>;
  /** Enables or disables one of `plugins()`. A path or a package is `not-found`. */
  switchPlugin(name: string, enabled: boolean): Promise<SwitchOutcome>;
}
