import type { CommandResult } from '../contracts/commands.js';
import type { Host } from '../contracts/host.js';
import { BrokerError } from '../message/errors.js';
import { measureResources } from './alarms/resources.js';
import type { PluginFinder } from './assembly/plugin-finder.js';
import { builtIns, canonical } from './built-ins.js';
import type { BrokerNode } from './node.js';

/** What plugins may ask of their node. Its callers may be remote, so no name becomes a path. */
export function hostServices(node: BrokerNode, finder: PluginFinder): Host {
  return {
    addresses: () => node.listeners.addresses,
    resources: () =>
      measureResources(
        node.kernel.node.dataDirectory ?? '.',
        node.kernel.flow.localAlarms,
        node.alarms.limits,
      ),
    command: (argv) => node.answer({ ask: 'command', argv }) as Promise<CommandResult>,
    plugins: () => node.plugins.list(),
    async describePlugin(name) {
      const running = node.parts.find(({ plugin }) => plugin.name === name);
      if (running || !builtIns.has(name)) return running?.plugin.description;
      return (await finder.find(name, [])).plugin.description;
    },
    async switchPlugin(name, enabled) {
      if (!finder.knows(name)) throw new BrokerError('not-found', `unknown plugin '${name}'`);
      const verb = enabled ? 'enable' : 'disable';
      return node.plugins.change({ verb, plugins: [canonical(name)] });
    },
  };
}
