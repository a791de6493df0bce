import type { Host } from '../contracts/host.js';
import type { Operations } from '../contracts/operations.js';
import type { Logger, NodeInfo } from '../contracts/services.js';
import { Connections } from '../session/connections.js';
import { Topology } from '../topology/topology.js';
import { Access } from './access.js';
import { Catalog } from './catalog.js';
import { BrokerClock } from './clock.js';
import { Flow } from './flow.js';
import { HookTable } from './hook-table.js';
import { HOST, inject, LOGGER, NODE, OPERATIONS, perBroker } from './injection.js';
import { Logs } from './logs.js';
import { Registries } from './registries.js';
import { Tally } from './tally.js';

export interface RootLogger extends Logger {
  /** Its children follow it. */
  level: string;
  child(fields: object): Logger;
}

export interface StoredOperations extends Operations {
  /** Puts the stored policies and limits in force, before any queue or exchange serves. */
  restore(): Promise<void>;
}

/** The parts of one broker's kernel, which a plugin's context draws on. */
@perBroker()
export class Kernel {
  constructor(
    @inject(NODE) readonly node: NodeInfo,
    @inject(HOST) readonly host: Host,
    @inject(Tally) readonly tally: Tally,
    @inject(LOGGER) readonly log: RootLogger,
    @inject(BrokerClock) readonly clock: BrokerClock,
    @inject(HookTable) readonly hooks: HookTable,
    @inject(Registries) readonly registries: Registries,
    @inject(Catalog) readonly catalog: Catalog,
    @inject(Logs) readonly logs: Logs,
    @inject(Flow) readonly flow: Flow,
    @inject(Access) readonly access: Access,
    @inject(Topology) readonly topology: Topology,
    @inject(Connections) readonly connections: Connections,
    @inject(OPERATIONS) readonly operations: StoredOperations,
  ) {}
}
