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
}

/**
 * The program around the kernel. Its methods wait until no plugin is starting or stopping, so
 * `setup` and clean-ups must not await them.
 */
export interface Host {
  /** The listeners that are bound. */
  addresses(): readonly Address[];
  /** Runs a command line of `warrenctl`. */
  command(argv: readonly string[]): Promise<CommandResult>;
  /** The built-in plugins, and the outside ones that an operator has named on this machine. */
  plugins(): Promise<PluginStatus[]>;
  /** The description of a built-in or running plugin. It never loads outside code. */
  describePlugin(name: string): Promise<string | undefined>;
  /** Enables or disables one of `plugins()`. A path or a package is `not-found`. */
  switchPlugin(name: string, enabled: boolean): Promise<SwitchOutcome>;
}
