import { mkdtemp, rm } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { Assembly, type Part } from '../host/assembly.js';
import { askNode, type ControlRequest } from '../host/control.js';
import { createLogger } from '../host/logger.js';
import { readSwitched } from '../host/plugin-files.js';
import {
  type PluginChange,
  type PluginStatus,
  PluginSwitch,
  type SwitchOutcome,
} from '../host/plugin-switch.js';
import { wireKernel } from '../host/wiring.js';
import { BrokerError } from '../model/errors.js';
import type { NodeFlags } from './program.js';
import { type NodeConfig, settle } from './settings.js';

export interface ModeFlags extends NodeFlags {
  readonly online?: boolean;
  readonly offline?: boolean;
}

/** The plugins of a node: through its control socket if it runs, and otherwise through its files. */
export class PluginClient {
  private constructor(
    readonly config: NodeConfig,
    private readonly flags: ModeFlags,
  ) {}

  static async open(flags: ModeFlags): Promise<PluginClient> {
    if (flags.online && flags.offline) {
      throw new BrokerError('bad-usage', 'give --online or --offline, not both');
    }
    return new PluginClient(await settle(flags), flags);
  }

  list(): Promise<{ result: PluginStatus[]; live: boolean }> {
    return this.ask({ ask: 'plugins' }, (plugins) => plugins.list());
  }

  change(change: PluginChange): Promise<{ result: SwitchOutcome; live: boolean }> {
    return this.ask({ ask: 'switch', change }, (plugins) => plugins.change(change));
  }

  /** The assembly of the next start, from the config that the last start had. */
  async assembly(): Promise<Assembly> {
    const { data } = this.config;
    const switched = await readSwitched(data);
    const config = await settle({
      ...this.flags,
      data,
      config: this.flags.config ?? switched.config,
    });
    return Assembly.of(config, switched);
  }

  private async ask<Result>(
    request: ControlRequest,
    offline: (plugins: PluginSwitch) => Promise<Result>,
  ): Promise<{ result: Result; live: boolean }> {
    const { data } = this.config;
    const answer = this.flags.offline ? undefined : await askNode<Result>(data, request);
    if (answer) return { result: answer.result, live: true };
    if (this.flags.online) {
      throw new BrokerError('bad-usage', `this command requires the node in ${data} to be running`);
    }
    const assembly = await this.assembly();
    const plugins = new PluginSwitch(assembly, {
      parts: undefined,
      start: (added, plan) => rehearse(assembly, added, plan),
      stop: async () => {},
    });
    return { result: await offline(plugins), live: false };
  }
}

/**
 * Starts new outside plugins in a throwaway broker, which has no listeners and none of the node's
 * data. One that fails is refused now, rather than stopping the next start.
 */
async function rehearse(
  assembly: Assembly,
  added: readonly Part[],
  plan: readonly Part[],
): Promise<void> {
  if (!added.some(({ path }) => path)) return;
  const data = await mkdtemp(join(tmpdir(), 'warren-rehearsal-'));
  const config = { ...assembly.config, data };
  const { lifecycle } = wireKernel(config, createLogger({ ...config.log, level: 'silent' }), {
    listen: async () => {},
    unlisten: () => async () => {},
  });
  const memory = await assembly.finder.find('storage-memory', []);
  try {
    await lifecycle.start([{ ...memory, options: {} }, ...plan.slice(1)]);
  } finally {
    await lifecycle.stop();
    await rm(data, { recursive: true });
  }
}
