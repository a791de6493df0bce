import {
  type Actor,
  BrokerError,
  type Connection,
  type ConsumerRow,
  type JsonObject,
  mapPaced,
  type PluginContext,
  type Session,
  startEachPaced,
} from 'warrenmq';
import type { Query } from './http/call.js';
import type { StatisticsFor } from './statistics/row-statistics.js';

/** Only AMQP has these, but rabbitmqadmin refuses a list in which any channel lacks them. */
const PLAIN_CHANNEL = { confirm: false, transactional: false, prefetch_count: 0 };

/** Selects clients. A field that is left out matches all. */
export interface ClientFilter {
  readonly vhost?: string | undefined;
  readonly user?: string | undefined;
  /** The user's auth backend. */
  readonly backend?: string | undefined;
  readonly connection?: string | undefined;
  readonly channel?: string | undefined;
  readonly queue?: string | undefined;
}

/** A connection or a channel. The row of one on this node is made only if it is needed. */
export interface Client {
  readonly vhost: string;
  readonly name: string;
  readonly user: string;
  readonly backend: string | undefined;
  /** The name that a connection has given itself, or its MQTT client id. */
  readonly alias?: unknown;
  row(): JsonObject | Promise<JsonObject>;
}

export type Kind = 'connections' | 'channels';

const fits = (wanted: string | undefined, actual: string): boolean => actual === (wanted ?? actual);
const nameOf = ({ connection, number }: Session): string => `${connection.name} (${number})`;

/** The connections, channels and consumers of every node. */
export class Clients {
  constructor(
    private readonly ctx: Pick<PluginContext, 'peers' | 'connections' | 'operations' | 'access'>,
    private readonly statisticsFor: StatisticsFor,
  ) {
    const { peers } = ctx;
    peers.answer<[Kind, ClientFilter, Query]>('management/clients', (asked) =>
      mapPaced(this.own(...asked), async (client) => ({ ...client, row: await client.row() })),
    );
    peers.answer<ClientFilter>('management/consumers', (filter) => this.ownConsumers(filter));
    peers.answer<[ClientFilter, string, Actor]>('management/close', (asked) =>
      this.closeOwn(...asked),
    );
  }

  async find(kind: Kind, filter: ClientFilter, query: Query): Promise<Client[]> {
    type Sent = Omit<Client, 'row'> & { row: JsonObject };
    const others = await this.ctx.peers.gather<Sent[]>('management/clients', [kind, filter, query]);
    const theirs = others.flat().map((sent) => ({ ...sent, row: () => sent.row }));
    return this.own(kind, filter, query).concat(theirs);
  }

  async consumers(filter: ClientFilter): Promise<ConsumerRow[]> {
    const others = await this.ctx.peers.gather<ConsumerRow[]>('management/consumers', filter);
    return (await this.ownConsumers(filter)).concat(...others);
  }

  async close(filter: ClientFilter, reason: string, actor: Actor): Promise<void> {
    await this.ctx.peers.gather('management/close', [filter, reason, actor]);
    await this.closeOwn(filter, reason, actor);
  }

  private async closeOwn(filter: ClientFilter, reason: string, actor: Actor): Promise<void> {
    const error = new BrokerError('connection-forced', reason);
    await startEachPaced(this.connections(filter), (one) => one.close(error, actor));
  }

  private connections({ vhost, user, backend, connection }: ClientFilter): Connection[] {
    return [...this.ctx.connections].filter(
      (one) =>
        fits(vhost, one.vhost.name) &&
        fits(user, one.user.name) &&
        (backend === undefined || backend === this.ctx.access.backendName(one.user)) &&
        (connection === undefined || connection === one.name),
    );
  }

  private sessions(filter: ClientFilter): Session[] {
    const all = this.connections(filter).flatMap(({ sessions }) => [...sessions]);
    return filter.channel === undefined ? all : all.filter((one) => nameOf(one) === filter.channel);
  }

  private own(kind: Kind, filter: ClientFilter, query: Query): Client[] {
    const { connections, channels } = this.ctx.operations;
    const stats = this.statisticsFor({ query });
    if (kind === 'connections') {
      return this.connections(filter).map((one) => ({
        vhost: one.vhost.name,
        name: one.name,
        user: one.user.name,
        backend: this.ctx.access.backendName(one.user),
        alias: (one.properties.connection_name ?? one.properties.client_id)?.toString(),
        row: async () => ({
          type: 'network',
          ...(await connections.row(one)),
          ...stats.connection(one),
        }),
      }));
    }
    return this.sessions(filter).map((one) => ({
      vhost: one.connection.vhost.name,
      name: nameOf(one),
      user: one.connection.user.name,
      backend: this.ctx.access.backendName(one.connection.user),
      row: async () => ({
        ...PLAIN_CHANNEL,
        ...(await channels.row(one)),
        ...stats.channel(one),
      }),
    }));
  }

  private ownConsumers(filter: ClientFilter): Promise<ConsumerRow[]> {
    const { consumers } = this.ctx.operations;
    const all = this.sessions(filter).flatMap((session) => [...consumers.of(session)]);
    const chosen = all.filter(({ queue }) => fits(filter.queue, queue.name));
    return mapPaced(chosen, consumers.row);
  }
}
