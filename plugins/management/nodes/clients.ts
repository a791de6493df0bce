import {
  BrokerError,
  type Connection,
  type ConsumerRow,
  forEachPaced,
  type JsonObject,
  mapPaced,
  type PluginContext,
  type Session,
} from 'warrenmq';
import type { FiguresFor } from '../history/figures.js';
import type { Query } from '../http/call.js';

/** Only AMQP has these, but rabbitmqadmin refuses a list in which any channel lacks them. */
const PLAIN_CHANNEL = { confirm: false, transactional: false, prefetch_count: 0 };

/** Which clients are meant. What is left out matches all. */
export interface Choice {
  readonly vhost?: string | undefined;
  readonly user?: string | undefined;
  readonly connection?: string | undefined;
  readonly channel?: string | undefined;
  readonly queue?: string | undefined;
}

/** A connection or a channel. The row of one on this node is made only if it is needed. */
export interface Client {
  readonly vhost: string;
  readonly name: string;
  readonly user: string;
  /** The name that a connection has given itself. */
  readonly alias?: unknown;
  row(): JsonObject | Promise<JsonObject>;
}

type Kind = 'connections' | 'channels';

const fits = (wanted: string | undefined, actual: string): boolean => actual === (wanted ?? actual);
const nameOf = ({ connection, number }: Session): string => `${connection.name} (${number})`;

/** The connections, channels and consumers of every node. */
export class Clients {
  constructor(
    private readonly ctx: PluginContext,
    private readonly figuresFor: FiguresFor,
  ) {
    const { peers } = ctx;
    peers.answer<[Kind, Choice, Query]>('management/clients', (asked) =>
      mapPaced(this.own(...asked), async (client) => ({ ...client, row: await client.row() })),
    );
    peers.answer<Choice>('management/consumers', (choice) => this.ownConsumers(choice));
    peers.answer<[Choice, string]>('management/close', (asked) => this.closeOwn(...asked));
  }

  async find(kind: Kind, choice: Choice, query: Query): Promise<Client[]> {
    type Sent = Omit<Client, 'row'> & { row: JsonObject };
    const others = await this.ctx.peers.gather<Sent[]>('management/clients', [kind, choice, query]);
    const theirs = others.flat().map((sent) => ({ ...sent, row: () => sent.row }));
    return this.own(kind, choice, query).concat(theirs);
  }

  async consumers(choice: Choice): Promise<ConsumerRow[]> {
    const others = await this.ctx.peers.gather<ConsumerRow[]>('management/consumers', choice);
    return (await this.ownConsumers(choice)).concat(...others);
  }

  async close(choice: Choice, reason: string): Promise<void> {
    await this.ctx.peers.gather('management/close', [choice, reason]);
    await this.closeOwn(choice, reason);
  }

  private async closeOwn(choice: Choice, reason: string): Promise<void> {
    const error = new BrokerError('connection-forced', reason);
    const closing: Promise<void>[] = [];
    await forEachPaced(this.connections(choice), (one) => closing.push(one.close(error)));
    await Promise.all(closing);
  }

  private connections({ vhost, user, connection }: Choice): Connection[] {
    return [...this.ctx.connections].filter(
      (one) =>
        fits(vhost, one.vhost.name) &&
        fits(user, one.user.name) &&
        (connection === undefined || connection === one.name),
    );
  }

  private sessions(choice: Choice): Session[] {
    const all = this.connections(choice).flatMap(({ sessions }) => [...sessions]);
    return choice.channel === undefined ? all : all.filter((one) => nameOf(one) === choice.channel);
  }

  private own(kind: Kind, choice: Choice, query: Query): Client[] {
    const { connections, channels } = this.ctx.operations;
    const figures = this.figuresFor({ query });
    if (kind === 'connections') {
      return this.connections(choice).map((one) => ({
        vhost: one.vhost.name,
        name: one.name,
        user: one.user.name,
        alias: one.properties.connection_name?.toString(),
        row: async () => ({
          type: 'network',
          ...(await connections.row(one)),
          ...figures.connection(one),
        }),
      }));
    }
    return this.sessions(choice).map((one) => ({
      vhost: one.connection.vhost.name,
      name: nameOf(one),
      user: one.connection.user.name,
      row: async () => ({
        ...PLAIN_CHANNEL,
        ...(await channels.row(one)),
        ...figures.channel(one),
      }),
    }));
  }

  private ownConsumers(choice: Choice): Promise<ConsumerRow[]> {
    const all = this.sessions(choice).flatMap(({ subscriptions }) => [...subscriptions.values()]);
    const chosen = all.filter(({ queue }) => !queue.hidden && fits(choice.queue, queue.name));
    return mapPaced(chosen, this.ctx.operations.consumers.row);
  }
}
