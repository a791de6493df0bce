import type { Peers } from '../contracts/cluster.js';
import type { DefinitionOperations, Operations, UserOperations } from '../contracts/operations.js';
import { peersOf } from '../kernel/cluster/peers.js';
import type { StoredOperations } from '../kernel/lifecycle/kernel.js';
import { inject, perBroker } from '../kernel/runtime/injection.js';
import { Connections } from '../kernel/session/connections.js';
import type { LiveQueue } from '../kernel/topology/queue.js';
import { Topology } from '../kernel/topology/topology.js';
import { BrokerError } from '../message/errors.js';
import {
  channelRow,
  channelsIn,
  connectionRow,
  connectionsIn,
  consumerRow,
  consumersIn,
} from './client-rows.js';
import { operatorCommands } from './commands/index.js';
import { explainingRoute } from './explain.js';
import { globalParameters } from './global-parameters.js';
import { listing } from './listing.js';
import { Parameters } from './parameters.js';
import { PolicyKeys } from './policy-keys.js';
import { RuleBook } from './rule-book.js';
import {
  bindingRow,
  bindingsIn,
  exchangeRow,
  headTimestamp,
  queueRow,
  queuesIn,
} from './topology-rows.js';
import { OPERATOR_POLICY, POLICY } from './vhost-rules.js';
import { VhostRegister } from './vhosts.js';

/** Puts the operations of one broker together. */
@perBroker()
export class NodeOperations implements StoredOperations {
  readonly book: RuleBook;
  readonly peers: Omit<Peers, 'answer'>;
  readonly vhosts: VhostRegister;
  readonly exchanges: Operations['exchanges'];
  readonly queues: Operations['queues'];
  readonly bindings: Operations['bindings'];
  readonly connections: Operations['connections'];
  readonly channels: Operations['channels'];
  readonly consumers: Operations['consumers'];
  readonly parameters: Parameters;
  readonly policies: Operations['policies'];
  readonly operatorPolicies: Operations['operatorPolicies'];
  readonly vhostLimits: Operations['vhostLimits'];
  readonly globalParameters: Operations['globalParameters'];
  readonly definitions: DefinitionOperations = {
    export: async (vhost) =>
      (await import('./definitions/export.js')).exportDefinitions(this, vhost),
    import: async (definitions, vhost) =>
      (await import('./definitions/import.js')).importDefinitions(this, definitions, vhost),
  };

  constructor(
    @inject(Topology) readonly topology: Topology,
    @inject(Connections) readonly clients: Connections,
  ) {
    const book = new RuleBook(topology);
    const node = clients.node.name;
    this.book = book;
    this.peers = peersOf(topology, node);
    this.vhosts = new VhostRegister(topology, book, node);
    this.exchanges = listing(book, (vhost) => vhost.exchanges.values(), exchangeRow);
    this.queues = {
      ...listing(book, queuesIn, (queue: LiveQueue) => queueRow(queue, node)),
      headTimestamp,
    };
    this.bindings = listing(book, bindingsIn, bindingRow);
    this.connections = listing(book, connectionsIn, connectionRow);
    this.channels = listing(book, channelsIn, channelRow);
    this.consumers = listing(book, consumersIn, consumerRow);
    this.parameters = new Parameters(book, new PolicyKeys(topology.registries.policyKeys));
    this.policies = this.parameters.policies(POLICY);
    this.operatorPolicies = this.parameters.policies(OPERATOR_POLICY);
    this.vhostLimits = this.parameters.limits();
    this.globalParameters = globalParameters(topology.catalog);
    for (const [name, command] of Object.entries(operatorCommands(this))) {
      topology.registries.commands.add(name, command, 'core');
    }
    topology.registries.routes.add(
      'POST /exchanges/:vhost/:exchange/explain',
      explainingRoute,
      'core',
    );
  }

  get usersIfAny(): UserOperations | undefined {
    return this.topology.registries.auth.values().find(({ users }) => users)?.users;
  }

  get users(): UserOperations {
    const users = this.usersIfAny;
    if (users) return users;
    throw new BrokerError('not-implemented', "no plugin keeps users; enable 'auth-internal'");
  }

  restore(): Promise<void> {
    return this.book.restore();
  }
}
