import type { Message, PluginContext, State, Vhost } from 'warrenmq';
import { Composer, type Publication, withLevelKey } from './mapping/compose.js';
import { DottedFilters } from './mapping/dotted-filters.js';
import { Presenter } from './mapping/outgoing.js';
import type { Options } from './options.js';
import { Realm } from './state/realm.js';
import type { SessionRecord } from './state/session.js';

/** What all the connections of the plugin share. */
export class Service {
  readonly composer: Composer;
  readonly presenter = new Presenter();
  readonly now: () => number;
  private readonly realms = new Map<Vhost, Realm>();
  private readonly records: State<SessionRecord>;
  private readonly dottedFilters: DottedFilters;
  private addsLevelKeys = false;

  constructor(
    readonly ctx: PluginContext,
    readonly options: Options,
  ) {
    this.composer = new Composer(options.exchange);
    this.now = () => ctx.clock.now();
    this.records = ctx.state('sessions');
    this.dottedFilters = new DottedFilters(ctx);
    const vhostIds = new Set<string>();
    for (const vhost of ctx.vhosts) vhostIds.add(this.realm(vhost).vhost.id);
    this.forgetSessions(({ vhost }) => !vhostIds.has(vhost));
  }

  realm(vhost: Vhost): Realm {
    let realm = this.realms.get(vhost);
    if (!realm) {
      realm = new Realm(this.ctx, vhost, this.options.exchange, this.records, this.dottedFilters);
      this.realms.set(vhost, realm);
    }
    return realm;
  }

  vhostDeleted(vhost: Vhost): void {
    void this.realms.get(vhost)?.close();
    this.realms.delete(vhost);
    this.forgetSessions((record) => record.vhost === vhost.id);
  }

  vhostMoved(vhost: Vhost): void {
    this.realms.get(vhost)?.abandon();
    this.realms.delete(vhost);
    this.realm(vhost);
  }

  compose(publication: Publication): Message {
    if (!this.addsLevelKeys && publication.topic.includes('.')) {
      // A hook runs after the topic permissions, which are written for the first key alone.
      this.ctx.on('publish', withLevelKey);
      this.addsLevelKeys = true;
    }
    return this.composer.compose(publication, this.now());
  }

  /** Resolves once the sessions of the connections that have closed are put away. */
  async close(): Promise<void> {
    await Promise.all([...this.realms.values()].map((realm) => realm.close()));
  }

  private forgetSessions(test: (record: SessionRecord) => boolean): void {
    for (const [id, record] of this.records.entries()) {
      // The kernel logs a commit that fails, and repeats it.
      if (test(record)) void this.records.delete(id);
    }
  }
}
