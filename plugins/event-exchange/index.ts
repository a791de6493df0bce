import {
  type BrokerEvent,
  type JsonObject,
  type Plugin,
  SystemExchange,
  type Table,
} from 'warrenmq';
import * as z from 'zod';

const options = z.strictObject({
  vhost: z.string().default('/').describe('The vhost that has the exchange.'),
});

/** RabbitMQ names a queue's type by its Erlang module. */
const QUEUE_TYPES = new Map<unknown, string>([
  ['classic', 'rabbit_classic_queue'],
  ['quorum', 'rabbit_quorum_queue'],
  ['stream', 'rabbit_stream_queue'],
]);

/** As in RabbitMQ, every whole number is a `long`. Clients in typed languages cast to that. */
function fieldOf(value: unknown): unknown {
  if (Number.isSafeInteger(value)) return BigInt(value as number);
  if (typeof value === 'bigint') return BigInt.asIntN(64, value) === value ? value : String(value);
  if (Array.isArray(value)) return value.map(fieldOf);
  return typeof value === 'object' && value !== null ? tableOf(value as JsonObject) : value;
}

function tableOf(fields: JsonObject): Table {
  const entries = Object.entries(fields)
    .filter(([name, value]) => value !== undefined && Buffer.byteLength(name) <= 255)
    .map(([name, value]) => [name, fieldOf(value)]);
  return Object.fromEntries(entries);
}

function headersOf({ type, vhost, actor, data }: BrokerEvent, node: string, now: number): Table {
  return tableOf({
    node,
    ...data,
    ...(type.startsWith('queue.') && { type: QUEUE_TYPES.get(data.type) ?? data.type }),
    ...(vhost !== undefined && { vhost }),
    user_who_performed_action: actor,
    timestamp_in_ms: now,
  });
}

export default {
  name: 'event-exchange',
  description: "Publishes the broker's events to amq.rabbitmq.event",
  needs: ['exchange-topic'],
  options,
  setup(ctx, { vhost }): void {
    const exchange = new SystemExchange(ctx, vhost, 'amq.rabbitmq.event');
    ctx.on('event', (event) => {
      if (!event.local || !exchange.bound) return;
      const now = ctx.clock.now();
      const headers = headersOf(event, ctx.node.name, now);
      const properties = { deliveryMode: 2, timestamp: Math.floor(now / 1000), headers };
      exchange.publish({ routingKey: event.type, properties });
    });
  },
} satisfies Plugin<z.output<typeof options>>;
