import {
  type Connection,
  type JsonObject,
  mapPaced,
  type PluginContext,
  type Session,
} from 'warrenmq';
import type { FiguresFor } from '../history/figures.js';
import type { Routes } from '../http/api.js';
import type { Call } from '../http/call.js';
import { found, notAuthorised } from '../http/errors.js';
import { list } from '../http/listing.js';

const nameOf = ({ connection, number }: Session): string => `${connection.name} (${number})`;

/** Only AMQP has these, but rabbitmqadmin refuses a list in which any channel lacks them. */
const PLAIN_CHANNEL = { confirm: false, transactional: false, prefetch_count: 0 };

/** Connections, channels and consumers. Without the tag `monitoring`, users see only their own. */
export function clientRoutes(routes: Routes, ctx: PluginContext, figuresFor: FiguresFor): void {
  const { connections, channels, consumers } = ctx.operations;

  const connectionRow = async (call: Call, connection: Connection): Promise<JsonObject> => ({
    type: 'network',
    ...(await connections.row(connection)),
    ...figuresFor(call).connection(connection),
  });
  const channelRow = async (call: Call, session: Session): Promise<JsonObject> => ({
    ...PLAIN_CHANNEL,
    ...(await channels.row(session)),
    ...figuresFor(call).channel(session),
  });
  const listConnections = (call: Call, all: Iterable<Connection>): Promise<unknown> => {
    const visible = [...all].filter((connection) => call.caller.monitors(connection));
    return list(call.query, visible, {
      vhost: (one) => one.vhost.name,
      name: (one) => one.name,
      alias: (one) => one.properties.connection_name,
      row: (one) => connectionRow(call, one),
    });
  };
  const listChannels = (call: Call, all: Iterable<Session>): Promise<unknown> => {
    const visible = [...all].filter(({ connection }) => call.caller.monitors(connection));
    return list(call.query, visible, {
      vhost: (one) => one.connection.vhost.name,
      name: nameOf,
      row: (one) => channelRow(call, one),
    });
  };
  const named = (call: Call): Connection =>
    found([...ctx.connections].find(({ name }) => name === call.params.name));
  const ofUser = ({ caller, params }: Call): Connection[] => {
    if (!caller.is('monitoring') && caller.user.name !== params.user) throw notYours();
    return [...ctx.connections].filter(({ user }) => user.name === params.user);
  };
  const close = (call: Call, connection: Connection): Promise<void> => {
    const { caller, request } = call;
    if (!caller.is('administrator') && !caller.owns(connection)) throw notYours();
    const reason = request.headers['x-reason'] ?? 'Closed via management plugin';
    return connections.close(connection.name, String(reason));
  };

  for (const prefix of ['', '/vhosts/:vhost'] as const) {
    routes.add(`GET ${prefix}/connections`, 'management', (call) =>
      listConnections(call, connections.all(call.params.vhost)),
    );
    routes.add(`GET ${prefix}/channels`, 'management', (call) =>
      listChannels(call, channels.all(call.params.vhost)),
    );
  }
  routes.add('GET /connections/:name', 'management', (call) =>
    connectionRow(call, monitored(call, named(call))),
  );
  routes.add('GET /connections/:name/channels', 'management', (call) =>
    listChannels(call, monitored(call, named(call)).sessions),
  );
  routes.add('DELETE /connections/:name', 'management', (call) => close(call, named(call)));
  routes.add('GET /connections/username/:user', 'management', (call) =>
    listConnections(call, ofUser(call)),
  );
  routes.add('DELETE /connections/username/:user', 'management', async (call) => {
    await Promise.all(ofUser(call).map((connection) => close(call, connection)));
  });

  routes.add('GET /channels/:name', 'management', async (call) => {
    const session = found([...channels.all()].find((one) => nameOf(one) === call.params.name));
    monitored(call, session.connection);
    const own = [...session.subscriptions.values()].filter(({ queue }) => !queue.hidden);
    return {
      ...(await channelRow(call, session)),
      consumer_details: await mapPaced(own, consumers.row),
      // RabbitMQ fills these only in its detailed rates mode.
      publishes: [],
      deliveries: [],
    };
  });

  for (const path of ['/consumers', '/consumers/:vhost'] as const) {
    routes.add(`GET ${path}`, 'management', async (call) =>
      list(call.query, await call.across(consumers.all), {
        vhost: (one) => one.queue.vhost.name,
        row: consumers.row,
      }),
    );
  }
}

const notYours = (): Error => notAuthorised('User not authorised to access object');

function monitored({ caller }: Call, connection: Connection): Connection {
  if (!caller.monitors(connection)) throw notYours();
  return connection;
}
