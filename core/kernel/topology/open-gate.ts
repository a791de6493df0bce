import type { Gate, GateServices, GateType } from '../../contracts/gate.js';
import type { Ledger } from '../../contracts/ledger.js';
import type { Watch, Watcher } from '../../contracts/queue-type.js';
import type { StoredEntry } from '../../contracts/storage.js';
import type { OwnerLedger } from '../store/ledger.js';
import type { LiveExchange } from './exchange.js';
import type { LiveQueue } from './queue.js';

/** One plugin's gate, with what it has opened. */
export class OpenGate {
  readonly gate: Gate | undefined;
  ledger: OwnerLedger | undefined;
  private watching: Watch | undefined;
  private closed = false;

  constructor(
    private readonly resource: LiveQueue | LiveExchange,
    readonly plugin: string,
    readonly type: GateType,
  ) {
    const services: GateServices = {
      ledger: (restore) => this.openLedger(restore),
      watch: (watcher, reach) => this.watch(watcher, reach),
    };
    try {
      this.gate = type(resource, services);
    } finally {
      if (!this.gate) this.close(false);
    }
  }

  close(forGood: boolean): void {
    const { logs, log } = this.resource.vhost.env;
    this.closed = true;
    this.watching?.stop();
    try {
      this.gate?.close?.(forGood);
    } catch (err) {
      log.error({ err, plugin: this.plugin }, `the gate of ${this.resource.label} failed`);
    }
    if (this.ledger) logs.closeLedger(this.ledger);
  }

  private openLedger(restore: (entry: StoredEntry) => void): Ledger {
    const { id, log, stored: durable, vhost } = this.resource;
    const { logs } = vhost.env;
    this.ledger = logs.openLedger({ id, log, durable }, this.plugin, { restore });
    logs.restoreLedger(this.ledger);
    return this.ledger;
  }

  private async watch(watcher: Watcher, reach: number): Promise<void> {
    const { resource } = this;
    const backend = resource.kind === 'queue' ? await resource.restored() : undefined;
    if (this.closed) return;
    if (!backend?.watch) throw new Error(`the messages of ${resource.label} cannot be watched`);
    this.watching = backend.watch(watcher, reach);
    await this.watching.ready;
  }
}
