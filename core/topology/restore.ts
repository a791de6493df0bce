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
      const declaration = { ...record, durable: true, arguments: loadArguments(record.arguments) };
      const resource =
        kind === 'exchange'
          ? new LiveExchange(vhost, id, record.log, declaration)
          : new LiveQueue(vhost, id, record.log, declaration, undefined);
      if (resource.kind === 'exchange') vhost.exchanges.set(resource.name, resource);
      else vhost.queues.set(resource.name, resource);
      resources.set(id, resource);
    }
  }
  for (const record of catalog.take<BindingRecord>('binding').values()) {
    const source = resources.get(record.source);
    const destination = resources.get(record.destination);
    if (source?.kind !== 'exchange' || !destination) stray('binding', record.key);
    else new LiveBinding(source, destination, record.key, loadArguments(record.arguments)).link();
  }

  const all = [...vhosts.values(), ...resources.values()];
  for (const resource of all) logs.addResource(resource);
  for (const name of new Set(all.map(({ log }) => log))) await logs.openLog(name);
  return [...vhosts.values()];
}
