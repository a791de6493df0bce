import type {
  Command,
  CommandResult,
  Exchange,
  JsonObject,
  PluginContext,
  RouteRequest,
} from 'warrenmq';
import type { Backlog } from './backlog.js';

const DEFAULT_LIMIT = '100';

/** Offers the commands over HTTP and in the console, to users who may read from the exchange. */
export function addWeb(
  ctx: PluginContext,
  backlogs: ReadonlyMap<Exchange, Backlog>,
  { list, cancel }: Record<'list' | 'cancel', Command>,
): void {
  const waiting = async (
    { vhost, query }: RouteRequest,
    exchange: string,
  ): Promise<JsonObject[]> => {
    const flags = { limit: query.limit ?? DEFAULT_LIMIT };
    const { rows = [] } = await list.run({ args: [exchange], vhost: vhost.name, flags });
    return rows.map((row) => ({ exchange, ...row }));
  };

  // As with the depth of a queue, a count takes no permission beyond access to the vhost.
  ctx.route('GET /delayed-message-counts/:vhost', {
    tag: 'management',
    handle: async ({ vhost }) => (await list.run({ args: [], vhost: vhost.name, flags: {} })).rows,
  });
  ctx.route('GET /delayed-messages/:vhost', {
    tag: 'management',
    async handle(request) {
      let rows: JsonObject[] = [];
      for (const { vhost, name } of [...backlogs.keys()]) {
        if (vhost !== request.vhost || !(await request.may('read', 'exchange', name))) continue;
        rows = rows.concat(await waiting(request, name)).sort(byDue);
        rows.splice(Number(request.query.limit ?? DEFAULT_LIMIT));
      }
      return rows;
    },
  });
  ctx.route('GET /delayed-messages/:vhost/:exchange', {
    tag: 'management',
    handle: async (request) => waiting(request, await readable(request)),
  });

  const drop = async (request: RouteRequest): Promise<CommandResult['data']> => {
    const { id } = request.params;
    const args = [await readable(request), ...(id === undefined ? [] : [id])];
    const flags = { all: id === undefined };
    return (await cancel.run({ args, vhost: request.vhost.name, flags })).data;
  };
  ctx.route('DELETE /delayed-messages/:vhost/:exchange', { tag: 'management', handle: drop });
  ctx.route('DELETE /delayed-messages/:vhost/:exchange/:id', { tag: 'management', handle: drop });

  ctx.page('delayed-messages', {
    title: 'Delayed messages',
    description: 'Messages that wait in a delayed exchange, the next to leave first.',
    tag: 'management',
    source: '/delayed-messages/:vhost',
    columns: ['due', 'exchange', 'routing_key', 'message_id', 'bytes', 'failures'],
    rowActions: [
      {
        label: 'Cancel',
        method: 'DELETE',
        path: '/delayed-messages/:vhost/:exchange/:id',
        confirm: true,
      },
    ],
  });
}

const byDue = (a: JsonObject, b: JsonObject): number =>
  Date.parse(String(a.due)) - Date.parse(String(b.due));

/** The exchange of the path. Listing or dropping its messages needs `read`, as for a queue. */
async function readable(request: RouteRequest): Promise<string> {
  const name = request.params.exchange!;
  await request.require('read', 'exchange', name);
  return name;
}
