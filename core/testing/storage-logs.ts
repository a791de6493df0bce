import type { Log } from '../contracts/storage.js';
import type { ContractBroker } from './contract-broker.js';

/** Logs of the storage under test, besides the broker's own. */
export class Logs {
  private readonly opened: Log[] = [];

  constructor(readonly broker: ContractBroker) {}

  async open(name = 'contract'): Promise<Log> {
    const storage = this.broker.registries.storage.only!;
    const log = await storage.openLog(name, { congested() {}, failing() {} });
    this.opened.push(log);
    return log;
  }

  async close(): Promise<void> {
    for (const log of this.opened.splice(0)) await log.close();
  }

  async restart(): Promise<Log> {
    await this.close();
    await this.broker.restart();
    return this.open();
  }
}
