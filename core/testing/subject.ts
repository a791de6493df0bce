import type { BrokerConfig } from '../host/config/config.js';

/** The `test` of any runner: node:test, Vitest, Jest or Mocha. */
export type DefineTest = (name: string, body: () => Promise<void>) => unknown;

/** The plugin under test. */
export interface Subject {
  /**
   * A config that has the plugin, in `plugins` or in `use`. A function is called once for each
   * test, so that it can make a fresh database or server. A restart keeps the config.
   */
  readonly config?: BrokerConfig | (() => BrokerConfig | Promise<BrokerConfig>);
}
