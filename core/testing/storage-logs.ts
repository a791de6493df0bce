import type { Log } from '../contracts/storage.js';
import { STORAGE } from '../kernel/registry/registries.js';
import type { Rig } from './rig.js';

/** Logs of the storage under test, besides the broker's own. */
export class Logs {
  private readonly opened: Log[] = [];

  constructor(readonly rig: Rig) {}

  async open(name = 'contract'): Promise<Log> {
    const storage = this.rig.node.kernel.registries.storage.get(STORAGE)!;
    const log = await storage.openLog(name, { congested() {}, failing() {} });
    this.opened.push(log);
    return log;
  }

  async close(): Promise<void> {
    for (const log of this.opened.splice(0)) await log.close();
  }

  async restart(): Promise<Log> {
    await this.close();
    await this.rig.restart();
    return this.open();
  }
}
