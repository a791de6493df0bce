import type { QueueType } from '../../contracts/queue-type.js';
import type { Connection } from '../../contracts/session.js';
import type { ExchangeDeclaration, QueueDeclaration } from '../../contracts/topology.js';
import { BrokerError, invalid } from '../../message/errors.js';
import { fieldType, shortString } from '../../message/field-encoding.js';
import { MAIN_LOG } from '../store/logs.js';
import { ALTERNATE, LiveExchange } from './exchange.js';
import { fitGates } from './gates.js';
import { LiveQueue } from './queue.js';
import { changesOf, newId, ownArguments } from './records.js';
import type { LiveVhost } from './vhost.js';

/** Adds an exchange that does not exist yet, and starts to store it. */
export function createExchange(vhost: LiveVhost, declaration: ExchangeDeclaration): LiveExchange {
  const { env } = vhost;
  const log = env.cluster?.place(false) ?? MAIN_LOG;
  const exchange = new LiveExchange(vhost, newId(), log, admit(vhost, declaration));
  const { [ALTERNATE]: alternate = '' } = exchange.arguments;
  if (typeof alternate !== 'string') {
    const type = fieldType(exchange.arguments, ALTERNATE);
    throw invalid(`invalid type '${type}' for arg '${ALTERNATE}' in ${exchange.label}`);
  }
  install(vhost, exchange, () => exchange.activate());
  vhost.exchanges.set(exchange.name, exchange);
  env.hooks.topology?.call({ action: 'created', kind: 'exchange', subject: exchange });
  return exchange;
}

/** The default type is for lasting queues only, and does not bind those that came before it. */
export function withDefaultType(vhost: LiveVhost, declaration: QueueDeclaration): QueueDeclaration {
  const { name, durable, exclusive, autoDelete, arguments: args } = declaration;
  const type = vhost.rules.defaultQueueType;
  const lasting = durable && !exclusive && !autoDelete && !name.startsWith('amq.gen-');
  if (type === 'classic' || !lasting || (declaration.type ?? args?.['x-queue-type'])) {
    return declaration;
  }
  if ((vhost.queues.get(name)?.type ?? type) !== type) return declaration;
  return { ...declaration, arguments: { ...args, 'x-queue-type': type } };
}

/** Adds a queue that does not exist yet, and starts to store it. */
export function createQueue(
  vhost: LiveVhost,
  declaration: QueueDeclaration,
  connection?: Connection,
): LiveQueue {
  const owner = declaration.exclusive ? connection : undefined;
  const owned = owner && vhost.connections.get(owner);
  if (declaration.exclusive && !owned) throw invalid('an exclusive queue needs a connection');
  const log = vhost.env.cluster?.place(!declaration.durable || owner !== undefined) ?? MAIN_LOG;
  const queue = new LiveQueue(vhost, newId(), log, admit(vhost, declaration), owner);
  const type = queueType(vhost, queue, declaration.type !== undefined);
  if (!type.hidden) assertRoomFor(vhost, queue);
  install(vhost, queue, () => {
    type.validate?.(queue);
    queue.activate(type);
  });
  queue.uncommitted = queue.catalogued;
  vhost.queues.set(queue.name, queue);
  owned?.add(queue);
  vhost.env.tally.churn.queuesCreated++;
  vhost.env.hooks.topology?.call({ action: 'created', kind: 'queue', subject: queue });
  return queue;
}

function assertRoomFor(vhost: LiveVhost, { name }: LiveQueue): void {
  const { maxQueues } = vhost.rules;
  if (vhost.queues.size < maxQueues) return;
  const limit = `queue limit in vhost "${vhost.name}" (${maxQueues}) is reached`;
  throw invalid(`cannot declare queue "${name}": ${limit}`);
}

function queueType(vhost: LiveVhost, queue: LiveQueue, mayBeHidden: boolean): QueueType {
  const type = vhost.env.registries.queueTypes.get(queue.type);
  if (type && (mayBeHidden || !type.hidden)) return type;
  const given = fieldType(queue.arguments, 'x-queue-type');
  const reason =
    given === 'longstr' || mayBeHidden
      ? `"unsupported queue type '${queue.type}'"`
      : `{unacceptable_type,${given}}`;
  throw invalid(`invalid arg 'x-queue-type' for ${queue.label}: ${reason}`);
}

function admit<D extends ExchangeDeclaration | QueueDeclaration>(
  vhost: LiveVhost,
  declaration: D,
): D {
  if (vhost.deleted) throw new BrokerError('not-found', `vhost ${vhost.name} not found`);
  shortString(declaration.name, 'the name');
  return { ...declaration, arguments: ownArguments(declaration.arguments) };
}

function install(vhost: LiveVhost, resource: LiveExchange | LiveQueue, activate: () => void): void {
  const { logs, catalog } = vhost.env;
  vhost.rules.checkName(resource);
  logs.addResource(resource);
  try {
    activate();
    fitGates(resource, 'declared');
  } catch (error) {
    resource.deactivate();
    logs.removeResource(resource);
    throw BrokerError.from(error, 'precondition-failed');
  }
  void catalog.commit(changesOf(resource, true));
}
