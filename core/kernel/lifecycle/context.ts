import type { PluginContext, Registrar, Services } from '../../contracts/plugin.js';
import type { Clock } from '../../contracts/services.js';
import { Message } from '../../message/message.js';
import { peersOf } from '../cluster/peers.js';
import { hookNames } from '../registry/hook-table.js';
import { CLUSTER, STORAGE } from '../registry/registries.js';
import type { Ledgered } from '../store/logs.js';
import type { Kernel } from './kernel.js';
import type { Scope } from './scope.js';

/** What one plugin sees of the kernel. All that it does through this is noted in its scope. */
export function createContext(kernel: Kernel, scope: Scope): PluginContext {
  return { ...registrar(kernel, scope), ...services(kernel, scope) };
}

function registrar({ registries, hooks }: Kernel, scope: Scope): Registrar {
  const { plugin } = scope;
  return {
    exchangeType(name, create, options) {
      if (typeof create !== 'function') {
        throw new TypeError(`the exchange type '${name}' must be a function that makes a router`);
      }
      const type = { ...options, create };
      scope.stage('exchangeType', () => registries.exchangeTypes.add(name, type, plugin));
    },
    queueType(name, type) {
      scope.stage('queueType', () => registries.queueTypes.add(name, type, plugin));
    },
    gate(type) {
      scope.stage('gate', () => registries.gates.add(plugin, type, plugin));
    },
    protocol(name, protocol) {
      scope.stage('protocol', () => registries.protocols.add(name, protocol, plugin));
      scope.protocols.set(name, protocol);
    },
    storage(storage) {
      scope.stage('storage', () => registries.storage.add(STORAGE, storage, plugin));
    },
    cluster(cluster) {
      scope.stage('cluster', () => registries.cluster.add(CLUSTER, cluster, plugin));
    },
    auth(backend) {
      scope.stage('auth', () => registries.auth.add(plugin, backend, plugin));
    },
    command(name, command) {
      scope.stage('command', () => registries.commands.add(name, command, plugin));
    },
    route(name, route) {
      scope.stage('route', () => registries.routes.add(name, route, plugin));
    },
    page(name, page) {
      scope.stage('page', () => registries.pages.add(name, page, plugin));
    },
    policyKey(name, key) {
      scope.stage('policyKey', () => registries.policyKeys.add(name, key, plugin));
    },
    vhostSwitch(name, vhostSwitch) {
      scope.stage('vhostSwitch', () => registries.vhostSwitches.add(name, vhostSwitch, plugin));
    },
    on(hook, listener) {
      if (!hookNames.includes(hook)) {
        throw new TypeError(`there is no hook '${hook}'; the hooks are ${hookNames.join(', ')}`);
      }
      return scope.register(() => hooks.tap(hook, plugin, listener));
    },
    defer: (cleanUp) => scope.defer(cleanUp),
  };
}

function services(kernel: Kernel, scope: Scope): Services {
  const { logs, connections } = kernel;
  return {
    node: kernel.node,
    host: kernel.host,
    statistics: kernel.tally,
    log: scope.log,
    clock: scopedClock(kernel.clock, scope),
    monotonicClock: scopedClock(kernel.clock.monotonic, scope),
    peers: {
      ...peersOf(kernel.topology, kernel.node.name),
      answer(question, reply) {
        scope.register(() => kernel.registries.answers.add(question, reply, scope.plugin));
      },
    },
    vhosts: kernel.topology,
    access: kernel.access,
    operations: kernel.operations,
    connections: connections.open,
    protocols: kernel.registries.protocols,
    exchangeTypes: kernel.registries.exchangeTypes,
    routes: kernel.registries.routes,
    pages: kernel.registries.pages,
    connect: (request) => connections.connect(request, scope),
    declarations: (visit) => connections.declarations(visit, scope),
    message: (fields) => Message.create(fields),
    state<Value>(name: string, changed?: (key: string, value?: Value) => void) {
      const table = kernel.catalog.state<Value>(`state/${scope.plugin}/${name}`);
      if (changed) scope.hold(table.watch(changed));
      return table;
    },
    ledger(resource, restore) {
      const ledger = logs.openLedger(resource as unknown as Ledgered, scope.plugin, { restore });
      ledger.forget = scope.hold(() => logs.closeLedger(ledger));
      ledger.declared = () => kernel.catalog.flush();
      logs.restoreLedger(ledger);
      return ledger;
    },
    alarm: (reason) => scope.register(() => kernel.flow.pause({ alarm: reason })),
    alarms: () => kernel.flow.localAlarms,
  };
}

function scopedClock(clock: Clock, scope: Scope): Clock {
  return {
    now: () => clock.now(),
    at(time, task) {
      const timer = clock.at(time, () => {
        forget();
        task();
      });
      const forget = scope.hold(timer.cancel);
      return {
        cancel() {
          forget();
          timer.cancel();
        },
      };
    },
  };
}
