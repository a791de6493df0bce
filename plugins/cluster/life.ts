// A node's life in its cluster, from joining to leaving.

import { hostname } from 'node:os';
import { BrokerError, type SharedCatalog } from 'warrenmq';
import { isPinned, pinnedLog, shardName } from './membership/shares.js';
import { takesLogs } from './membership/status.js';
import type { ClusterNode } from './node.js';
import { TICKS_PER_LEASE } from './options.js';

export async function join(node: ClusterNode): Promise<SharedCatalog> {
  const { options, storage, member, membership, replica, holdings } = node;
  const { renew, watch, tick, tend } = node.upkeep.routines;
  const interval = options.lease / TICKS_PER_LEASE;
  const alone = await membership.join();
  renew.start(interval);
  const shards = Array.from({ length: options.shards }, (_, index) => shardName(index));
  await storage.roster.provide([member.mainLog, ...shards]);
  return {
    load: () => replica.load(),
    async follow() {
      await replica.follow();
      await holdings.open(pinnedLog(membership.id!));
      for (const routine of [watch, tick, tend]) routine.start(interval);
      if (alone) await member.abandonAll();
    },
    commit: (changes) => replica.commit(changes),
    settled: () => settled(node),
  };
}

/** Resolves once the node has its share of the logs, or has waited long enough for it. */
export async function start(node: ClusterNode): Promise<void> {
  const { ctx, options, upkeep } = node;
  const { advertise } = options;
  const bound = ctx.host.addresses().find(({ name }) => name.split('/')[0] === 'cluster')!;
  const host = ['0.0.0.0', '::'].includes(bound.host) ? hostname() : bound.host;
  const address = { host: advertise.host ?? host, port: advertise.port ?? bound.port };
  await meetOthers(node);
  // Without a name of its own, the cluster would go by that of whichever node is asked.
  const { globalParameters } = ctx.operations;
  if (!globalParameters.list().some(({ name }) => name === 'cluster_name')) {
    await globalParameters.set('cluster_name', ctx.node.name);
  }
  await upkeep.become({ phase: 'running', address });
  await balanced(node).catch(({ message }) => ctx.log.warn(message));
}

/** Hands the logs over, as far as the other nodes take them in time. */
export async function stop(node: ClusterNode): Promise<void> {
  const { membership, tunnels, steward, conditions, upkeep } = node;
  if (membership.status.phase !== 'running') return;
  tunnels.close();
  await upkeep.become({ phase: 'stopping' }).catch(() => {});
  await conditions.until(() => steward.content || !membership.lease.valid, '').catch(() => {});
  await upkeep.routines.tend.stop();
}

export async function leave(node: ClusterNode): Promise<void> {
  const { ctx, membership, replica, mesh, conditions, upkeep } = node;
  conditions.close();
  replica.close();
  await Promise.all(Object.values(upkeep.routines).map((routine) => routine.stop()));
  await membership.leave().catch(({ message }) => {
    ctx.log.warn(`the other nodes will only notice when its lease ends: ${message}`);
  });
  await mesh.alert();
  mesh.close();
}

/** Resolves once this node has its share, and every log is served. */
export function balanced(node: ClusterNode): Promise<void> {
  const { replica, routes, steward, membership, conditions } = node;
  const served = (log: string): boolean => isPinned(log) || routes.placeOf(log) !== undefined;
  const holds = (): boolean =>
    steward.content &&
    (!takesLogs(membership.status) || steward.hasShare) &&
    Object.keys(replica.holders).every(served);
  return conditions.until(holds, 'some queues are not yet served by their share of nodes');
}

/** A node with the wrong secret must stop before it has taken any log. */
async function meetOthers({ mesh, conditions }: ClusterNode): Promise<void> {
  const tried = (): boolean =>
    mesh.others.every((one) => !one.status.address || mesh.to(one) || mesh.troubleWith(one));
  await conditions.until(tried, 'the other nodes do not answer');
  const troubles = mesh.others.map((one) => mesh.troubleWith(one));
  const refusal = troubles.find((trouble) => trouble?.code === 'access-refused');
  if (refusal) throw new BrokerError('invalid-config', refusal.message);
}

function settled({ mesh, replica, conditions }: ClusterNode): Promise<void> {
  const { version } = replica;
  const everywhere = (): boolean =>
    replica.applied >= version &&
    mesh.others.every((one) => Math.max(one.applied, mesh.to(one)?.applied ?? 0) >= version);
  return conditions.until(everywhere, 'not every node has applied it yet');
}
