import { BrokerError, type Command, type PluginContext } from 'warrenmq';
import type { PostgresCluster } from './cluster.js';
import { balanced } from './life.js';
import { isPinned } from './membership/shares.js';
import { takesLogs } from './membership/status.js';

export function clusterCommands(
  ctx: PluginContext,
  cluster: PostgresCluster,
): Record<string, Command> {
  const { name } = ctx.node;
  return {
    drain: {
      description: "Hands this node's durable queues to the others, and sends its clients away",
      async run() {
        const { node } = cluster;
        if (!node.mesh.others.some((one) => takesLogs(one.status) && node.mesh.to(one))) {
          const reason = `no other node is in service to take over from '${name}'`;
          throw new BrokerError('precondition-failed', reason);
        }
        node.membership.status.drained = true;
        await node.service.dismissClients();
        await node.upkeep.become({});
        await balanced(node);
        return { banner: `Will put node ${name} into maintenance mode ...` };
      },
    },
    revive: {
      description: 'Puts a drained node back in service',
      async run() {
        await cluster.node.upkeep.become({ drained: false });
        await balanced(cluster.node);
        return { banner: `Will put node ${name} back into regular operating mode ...` };
      },
    },
    list_shards: {
      description: 'Lists the logs of the cluster, each with the node that serves it',
      run() {
        const logs = Object.keys(cluster.node.replica.holders).filter((log) => !isPinned(log));
        const rows = logs.sort().map((log) => ({ name: log, node: cluster.holderOf(log) ?? '' }));
        return { banner: 'Listing shards ...', columns: ['name', 'node'], rows };
      },
    },
  };
}
