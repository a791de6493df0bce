import { type Exchange, type JsonObject, type PluginContext, parseInput } from 'warrenmq';
import * as z from 'zod';
import type { Routes } from '../http/api.js';
import type { Call } from '../http/call.js';
import { found } from '../http/errors.js';
import { list } from '../http/listing.js';
import type { RowStatistics } from '../statistics/row-statistics.js';
import type { BrokerView } from '../view.js';
import { exchangeName, flag, table } from './fields.js';

const declaration = z.object({
  type: z.string().default('direct'),
  durable: flag.default(false),
  auto_delete: flag.default(false),
  internal: flag.default(false),
  arguments: table,
});

export const exchangeOf = (call: Call): Exchange =>
  found(call.vhost.exchanges.get(exchangeName(call.param('exchange'))));

export function exchangeRoutes(
  routes: Routes,
  ctx: PluginContext,
  { statisticsFor }: BrokerView,
): void {
  const { exchanges } = ctx.operations;
  const row = async (exchange: Exchange, stats: RowStatistics): Promise<JsonObject> => ({
    ...(await exchanges.row(exchange)),
    ...stats.exchange(exchange),
  });

  for (const path of ['/exchanges', '/exchanges/:vhost'] as const) {
    routes.add(`GET ${path}`, 'management', async (call) => {
      const stats = statisticsFor(call);
      return list(call.query, await call.across(exchanges.all), {
        vhost: ({ vhost }) => vhost.name,
        name: ({ name }) => name,
        row: (exchange) => row(exchange, stats),
      });
    });
  }

  routes.add('GET /exchanges/:vhost/:exchange', 'management', async (call) => ({
    ...(await row(exchangeOf(call), statisticsFor(call))),
    // RabbitMQ fills these only in its detailed rates mode.
    incoming: [],
    outgoing: [],
  }));

  routes.add('PUT /exchanges/:vhost/:exchange', 'management', async (call) => {
    const name = exchangeName(call.param('exchange'));
    const { auto_delete, ...rest } = await parseInput(declaration, call.body, 'the exchange');
    const topology = await call.declarations();
    const created = !call.vhost.exchanges.has(name);
    await topology.declareExchange({ ...rest, name, autoDelete: auto_delete });
    call.stored(created);
  });

  routes.add('DELETE /exchanges/:vhost/:exchange', 'management', async (call) => {
    const { name } = exchangeOf(call);
    const topology = await call.declarations();
    await topology.deleteExchange(name, { ifUnused: call.query['if-unused'] === 'true' });
  });
}
