import type { Host } from '../../contracts/host.js';
import type { Operations } from '../../contracts/operations.js';
import type { Logger, NodeInfo } from '../../contracts/services.js';
import { HookTable } from '../registry/hook-table.js';
import { Registries } from '../registry/registries.js';
import { BrokerClock } from '../runtime/clocks.js';
import { FlowControl } from '../runtime/flow-control.js';
import { HOST, inject, LOGGER, NODE, OPERATIONS, perBroker } from '../runtime/injection.js';
import { Tally } from '../runtime/statistics.js';
import { Access } from '../session/auth-chain.js';
import { Connections } from '../session/connections.js';
import { Catalog } from '../store/catalog.js';
import { Logs } from '../store/logs.js';
import { Topology } from '../topology/topology.js';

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
    @inject(FlowControl) readonly flow: FlowControl,
    @inject(Access) readonly access: Access,
    @inject(Topology) readonly topology: Topology,
    @inject(Connections) readonly connections: Connections,
    @inject(OPERATIONS) readonly operations: StoredOperations,
  ) {}
}
