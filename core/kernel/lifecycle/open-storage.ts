import { BrokerError } from '../../message/errors.js';
import { LiveMember } from '../cluster/member.js';
import { CLUSTER, STORAGE } from '../registry/registries.js';
import { MAIN_LOG } from '../store/logs.js';
import type { Kernel } from './kernel.js';

/** Brings back what the storage has. A lone node opens every log; a cluster hands them out. */
export async function openStorage(kernel: Kernel, plugin: string): Promise<void> {
  const { registries, catalog, logs, topology, operations } = kernel;
  const storage = registries.storage.get(STORAGE);
  if (!storage) throw new BrokerError('plugin-failed', `plugin '${plugin}' gave no storage`);
  const cluster = registries.cluster.get(CLUSTER);
  const member = cluster && new LiveMember(kernel);
  try {
    const shared = await cluster?.join(storage, member!);
    topology.cluster = cluster;
    logs.storage = storage;
    logs.shared = cluster !== undefined;
    await catalog.open(shared ?? storage.catalog);
    if (!cluster) await logs.openLog(MAIN_LOG);
    await topology.restore();
    member?.follower.start();
    await operations.restore();
    await shared?.follow();
  } catch (cause) {
    throw BrokerError.from(cause, 'storage-failed');
  }
}
