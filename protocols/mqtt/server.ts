import type { PluginContext, State, Vhost } from 'warrenmq';
import { Composer } from './mapping/compose.js';
import { DottedFilters } from './mapping/dotted-filters.js';
import { OutgoingCache } from './mapping/outgoing.js';
import type { Options } from './options.js';
import { type SessionRecord, SessionStore } from './state/session-store.js';
import { SubscriptionTopology } from './state/subscription.js';

/** What all connections share. They hold it as one reference, which keeps each of them small. */
export class MqttServer {
  readonly access: PluginContext['access'];
  readonly clock: PluginContext['clock'];
  readonly connections: PluginContext['connections'];
  readonly log: PluginContext['log'];
  readonly composer: Composer;
  readonly outgoing = new OutgoingCache();
  private readonly stores = new Map<Vhost, SessionStore>();
  private readonly records: State<SessionRecord>;
  private readonly dottedFilters: DottedFilters;

  constructor(
    private readonly ctx: PluginContext,
    readonly options: Options,
  ) {
    this.access = ctx.access;
    this.clock = ctx.clock;
    this.connections = ctx.connections;
    this.log = ctx.log;
    this.composer = new Composer(options.exchange, ctx);
    this.records = ctx.state('sessions');
    this.dottedFilters = new DottedFilters(ctx);
    const vhostIds = new Set<string>();
    for (const vhost of ctx.vhosts) vhostIds.add(this.sessionStore(vhost).vhost.id);
    this.deleteRecords(({ vhost }) => !vhostIds.has(vhost));
  }

  sessionStore(vhost: Vhost): SessionStore {
    let store = this.stores.get(vhost);
    if (!store) {
      const topology = new SubscriptionTopology(vhost, this.options.exchange, this.dottedFilters);
      store = new SessionStore(this.ctx, vhost, this.records, topology);
      this.stores.set(vhost, store);
    }
    return store;
  }

  vhostDeleted(vhost: Vhost): void {
    void this.stores.get(vhost)?.close();
    this.stores.delete(vhost);
    this.deleteRecords((record) => record.vhost === vhost.id);
  }

  vhostMoved(vhost: Vhost): void {
    this.stores.get(vhost)?.markMoved();
    this.stores.delete(vhost);
    this.sessionStore(vhost);
  }

  /** Resolves once the sessions of the closed connections have been saved or ended. */
  async close(): Promise<void> {
    await Promise.all([...this.stores.values()].map((store) => store.close()));
  }

  private deleteRecords(test: (record: SessionRecord) => boolean): void {
    for (const [id, record] of this.records.entries()) {
      // The kernel logs a commit that fails, and retries it.
      if (test(record)) void this.records.delete(id);
    }
  }
}
