import assert from 'node:assert/strict';
import { mkdtemp, rm } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import type { PluginContext, Vhost } from '../contracts/index.js';
import type { BrokerConfig } from '../host/config/config.js';
import { BrokerNode } from '../host/node.js';
import { Registries } from '../kernel/registry/registries.js';
import type { Subject } from './subject.js';
import { footprintOf } from './test-broker.js';

/** The broker of one contract test, which drives it as a plugin would. */
export class ContractBroker {
  node!: BrokerNode;
  ctx!: PluginContext;

  private constructor(private readonly config: BrokerConfig) {}

  /** Runs `work` on a new broker. A `lasting` one has a data directory, so it can restart. */
  static async run<T>(
    { config }: Subject,
    { lasting }: { lasting: boolean },
    work: (broker: ContractBroker) => Promise<T>,
  ): Promise<T> {
    const given = typeof config === 'function' ? await config() : config;
    const data = lasting ? await mkdtemp(join(tmpdir(), 'warren-contract-')) : undefined;
    const defaults: BrokerConfig = { portOffset: 'free', log: { level: 'error' }, data };
    const broker = new ContractBroker({ ...defaults, ...given });
    try {
      await broker.start();
      return await work(broker).finally(() => broker.node.close());
    } finally {
      if (data) await rm(data, { recursive: true, force: true });
    }
  }

  get registries(): Registries {
    return this.node.container.resolve(Registries);
  }

  get vhost(): Vhost {
    return this.ctx.vhosts.get('/')!;
  }

  async restart(): Promise<void> {
    await this.node.close();
    await this.start();
  }

  /** Disables a plugin although the config fixes it, runs `meanwhile`, and enables it again. */
  async without(name: string, meanwhile: () => unknown): Promise<void> {
    const { node } = this;
    const part = node.parts.find(({ plugin }) => plugin.name === name)!;
    const { hooks, registered } = footprintOf(node);
    await node.stop([name]);
    await meanwhile();
    await node.start([part]);
    const after = footprintOf(node);
    const reason = `plugin '${name}' came back with other hooks or registrations than it had`;
    assert.deepEqual([after.hooks, after.registered], [hooks, registered], reason);
  }

  private async start(): Promise<void> {
    const setup = (ctx: PluginContext): void => {
      this.ctx = ctx;
    };
    const use = [...(this.config.use ?? []), { name: 'contract-probe', setup }];
    this.node = await BrokerNode.start({ ...this.config, use });
  }
}
