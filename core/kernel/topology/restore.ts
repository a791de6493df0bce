import { LiveBinding } from './binding.js';
import type { Environment } from './environment.js';
import { LiveExchange } from './exchange.js';
import { LiveQueue } from './queue.js';
import {
  type BindingRecord,
  type ExchangeRecord,
  loadArguments,
  type QueueRecord,
  type VhostRecord,
} from './records.js';
import { LiveVhost } from './vhost.js';

/** Builds the stored topology. Exchanges and queues come back idle, until their types are there. */
export async function restoreVhosts(env: Environment): Promise<LiveVhost[]> {
  const { catalog, logs } = env;
  const vhosts = new Map<string, LiveVhost>();
  const resources = new Map<string, LiveExchange | LiveQueue>();
  const stray = (kind: string, name: string): void =>
    env.log.warn(`the stored ${kind} '${name}' is left out, as what it belongs to is missing`);

  for (const [id, { name }] of catalog.take<VhostRecord>('vhost')) {
    vhosts.set(id, new LiveVhost(env, id, name));
  }
  for (const kind of ['exchange', 'queue'] as const) {
    for (const [id, record] of catalog.take<ExchangeRecord | QueueRecord>(kind)) {
      const vhost = vhosts.get(record.vhost);
      if (!vhost) {
        stray(kind, record.name);
        continue;
      }
      if (env.cluster || !(record.transient || 'owner' in record)) {
        resources.set(id, restoreResource(vhost, kind, id, record));
      }
    }
  }
  for (const record of catalog.take<BindingRecord>('binding').values()) {
    const source = resources.get(record.source);
    const destination = resources.get(record.destination);
    if (source?.kind !== 'exchange' || !destination) stray('binding', record.key);
    else new LiveBinding(source, destination, record.key, loadArguments(record.arguments)).link();
  }

  for (const vhost of vhosts.values()) logs.addResource(vhost);
  for (const { log } of resources.values()) {
    if (!env.cluster && !logs.has(log)) await logs.openLog(log);
  }
  return [...vhosts.values()];
}

/** Adds a stored exchange or queue to its vhost, idle. */
export function restoreResource(
  vhost: LiveVhost,
  kind: 'exchange' | 'queue',
  id: string,
  record: QueueRecord,
): LiveExchange | LiveQueue {
  const args = loadArguments(record.arguments);
  const declaration = Object.assign({}, record, { durable: !record.transient, arguments: args });
  const resource =
    kind === 'exchange'
      ? new LiveExchange(vhost, id, record.log, declaration)
      : new LiveQueue(vhost, id, record.log, declaration, undefined, record.owner);
  if (resource.kind === 'exchange') vhost.exchanges.set(resource.name, resource);
  else vhost.queues.set(resource.name, resource);
  vhost.env.logs.addResource(resource);
  return resource;
}
