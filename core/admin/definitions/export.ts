import { forEachPaced, mapPaced } from '../../collections/paced.js';
import type {
  Exchange,
  JsonObject,
  NodeInfo,
  Operations,
  Queue,
  UserOperations,
} from '../../contracts/index.js';
import { RABBITMQ_VERSION } from '../compatibility.js';
import { jsonOf } from '../listing.js';
import { bindingRow, queueArguments } from '../topology-rows.js';

const isDefault = ({ name }: Exchange): boolean => name === '';
const isExclusive = (resource: Exchange | Queue): boolean =>
  resource.kind === 'queue' && resource.exclusive;

export async function exportDefinitions(
  operations: Operations,
  users: UserOperations | undefined,
  node: NodeInfo,
  vhost?: string,
): Promise<JsonObject> {
  const origin = {
    rabbit_version: RABBITMQ_VERSION,
    rabbitmq_version: RABBITMQ_VERSION,
    product_name: 'WarrenMQ',
    product_version: node.version,
  };
  if (vhost !== undefined) {
    const [only] = operations.vhosts.all(vhost);
    const { metadata } = await operations.vhosts.row(only!);
    return {
      ...origin,
      rabbitmq_definition_format: 'single_virtual_host',
      original_vhost_name: vhost,
      metadata,
      limits: operations.vhostLimits.get(vhost),
      ...(await contents(operations, vhost)),
    };
  }
  const vhosts = await mapPaced(operations.vhosts.all(), (one) => operations.vhosts.row(one));
  return {
    ...origin,
    rabbitmq_definition_format: 'cluster',
    original_cluster_name: operations.globalParameters.clusterName,
    users: users?.list() ?? [],
    vhosts: vhosts.map(({ name, metadata }) => ({ name, ...metadata, metadata })),
    permissions: users?.permissions.list() ?? [],
    topic_permissions: users?.topicPermissions.list() ?? [],
    global_parameters: operations.globalParameters.list(),
    ...(await contents(operations)),
  };
}

/** What vhosts hold, except what the broker makes itself and what ends with a connection. */
async function contents(operations: Operations, only?: string): Promise<JsonObject> {
  // The definitions of one vhost do not name it, so that they fit any other.
  const placed = ({ vhost, ...entry }: JsonObject): JsonObject =>
    only === undefined ? { vhost, ...entry } : entry;
  const common = ({ vhost, name, durable, autoDelete }: Exchange | Queue): JsonObject =>
    placed({ vhost: vhost.name, name, durable, auto_delete: autoDelete });
  const queues: JsonObject[] = [];
  const exchanges: JsonObject[] = [];
  const bindings: JsonObject[] = [];
  const exported = new Set<Exchange | Queue>();

  await forEachPaced(operations.queues.all(only), (queue) => {
    if (isExclusive(queue)) return;
    exported.add(queue);
    queues.push(Object.assign(common(queue), { arguments: queueArguments(queue) }));
  });
  await forEachPaced(operations.exchanges.all(only), (exchange) => {
    if (isDefault(exchange)) return;
    exported.add(exchange);
    if (exchange.name.startsWith('amq.')) return;
    const { type, internal } = exchange;
    exchanges.push({ ...common(exchange), type, internal, arguments: jsonOf(exchange.arguments) });
  });
  await forEachPaced(operations.bindings.all(only), (binding) => {
    // Clients go on declaring meanwhile, and a binding without its ends could not be imported.
    if (!exported.has(binding.source) || !exported.has(binding.destination)) return;
    bindings.push(placed(bindingRow(binding)));
  });
  const parameters = operations.parameters.list(only).map(placed);
  const policies = operations.policies.list(only).map(placed);
  return { parameters, policies, queues, exchanges, bindings };
}
