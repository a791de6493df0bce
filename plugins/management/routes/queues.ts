import {
  type Connection,
  type JsonObject,
  mapPaced,
  type PluginContext,
  parseInput,
  type Queue,
} from 'warrenmq';
import * as z from 'zod';
import type { Figures, FiguresFor } from '../history/figures.js';
import type { Routes } from '../http/api.js';
import type { Call } from '../http/call.js';
import { badRequest, found } from '../http/errors.js';
import { list } from '../http/listing.js';
import { flag, table } from './fields.js';

const declaration = z.object({
  durable: flag.default(false),
  auto_delete: flag.default(false),
  arguments: table,
});

export function queueOf(call: Call): Queue {
  const queue = call.vhost.queues.get(call.param('queue'));
  return found(queue?.hidden ? undefined : queue);
}

const endOf = ({ name, peer }: Connection): JsonObject => ({
  name,
  peer_host: peer.address,
  peer_port: peer.port,
});

export function queueRoutes(routes: Routes, ctx: PluginContext, figuresFor: FiguresFor): void {
  const { queues, consumers } = ctx.operations;
  const row = async (queue: Queue, figures: Figures): Promise<JsonObject> => {
    const fields = await queues.row(queue);
    return Object.assign(fields, figures.queue(queue, fields));
  };

  for (const path of ['/queues', '/queues/detailed', '/queues/:vhost'] as const) {
    routes.add(`GET ${path}`, 'management', async (call) => {
      const figures = figuresFor(call);
      return list(call.query, await call.across(queues.all), {
        vhost: ({ vhost }) => vhost.name,
        name: ({ name }) => name,
        row: (queue) => row(queue, figures),
      });
    });
  }

  routes.add('GET /queues/:vhost/:queue', 'management', async (call) => {
    const queue = queueOf(call);
    const own = [...consumers.all(queue.vhost.name)].filter((one) => one.queue === queue);
    const details = await mapPaced(own, consumers.row);
    const single = details.find(({ activity_status }) => activity_status === 'single_active');
    return {
      ...(await row(queue, figuresFor(call))),
      consumer_details: details,
      ...(queue.owner && { owner_pid_details: endOf(queue.owner) }),
      exclusive_consumer_tag: own.find(({ exclusive }) => exclusive)?.tag ?? null,
      single_active_consumer_tag: single?.consumer_tag ?? null,
      // RabbitMQ fills these only in its detailed rates mode.
      incoming: [],
      deliveries: [],
    };
  });

  routes.add('PUT /queues/:vhost/:queue', 'management', async (call) => {
    const name = call.param('queue');
    if (name === '') throw badRequest('a queue needs a name');
    const { auto_delete, ...rest } = await parseInput(declaration, call.body, 'the queue');
    const topology = await call.declarations();
    const created = !call.vhost.queues.has(name);
    await topology.declareQueue({ ...rest, name, autoDelete: auto_delete });
    call.stored(created);
  });

  routes.add('DELETE /queues/:vhost/:queue', 'management', async (call) => {
    const { name } = queueOf(call);
    const topology = await call.declarations();
    await topology.deleteQueue(name, {
      ifEmpty: call.query['if-empty'] === 'true',
      ifUnused: call.query['if-unused'] === 'true',
    });
  });

  routes.add('DELETE /queues/:vhost/:queue/contents', 'management', async (call) => {
    const { name } = queueOf(call);
    await (await call.declarations()).purgeQueue(name);
  });
}
