import { type Message, parseInput, type Queue, type Table, type Withdrawal } from 'warrenmq';
import * as z from 'zod';
import { invalid } from '../arguments.js';
import { filterSchema, isEmpty, natural } from './filter.js';

const MOST_IDS = 100_000;

const choiceSchema = filterSchema.extend({
  ids: z.array(natural).max(MOST_IDS).optional(),
  all: z.boolean().optional(),
  limit: natural.optional(),
});
const moveSchema = choiceSchema.extend({ destination: z.string() });

export const ACTIONS = ['delete', 'move', 'replay'] as const;
export type Action = (typeof ACTIONS)[number];

/** What an operator wants done, and to which messages of a queue. */
export type Order = z.output<typeof choiceSchema> & {
  readonly action: Action;
  readonly destination?: string;
};

export async function orderFrom(action: Action, queue: Queue, input: unknown): Promise<Order> {
  const schema = action === 'move' ? moveSchema : choiceSchema;
  const order: Order = { action, ...(await parseInput(schema, input, 'the request')) };
  const chosen = order.ids !== undefined || !isEmpty(order);
  if (order.all && chosen) throw invalid('give either all, or ids and filters, not both');
  // A replay loses nothing, so it alone takes every message unasked.
  if (!order.all && !chosen && order.limit === undefined && action !== 'replay') {
    throw invalid(`say which messages to ${action}: by ids, routing key, headers, limit, or all`);
  }
  if (order.destination !== undefined && queue.vhost.queue(order.destination) === queue) {
    throw invalid(`messages cannot be moved from ${queue.label} to itself`);
  }
  return order;
}

/**
 * Tells a message that an operator moves from one that is published, on whichever node it arrives.
 * A full queue refuses it and drops nothing, and `deduplication` lets it pass.
 */
const annotations = { moved: true };

/** Where a message is to go, or why it has to stay. A deleted one goes nowhere. */
export function destinationOf(order: Order, message: Message): Withdrawal['to'] | string {
  if (order.action === 'delete') return undefined;
  if (order.action === 'replay') return placeOfDeath(message);
  return { queue: order.destination!, message: message.with({ annotations }) };
}

/** The message keeps its `x-death`, but has the exchange and routing key of its lifetime again. */
function placeOfDeath(message: Message): Withdrawal['to'] | string {
  const deaths = message.header('x-death');
  const death: Table = Object(Array.isArray(deaths) && deaths[0]);
  const { queue, exchange, 'routing-keys': keys } = death;
  if (typeof queue !== 'string') return 'no x-death header names a queue';
  const routingKey = Array.isArray(keys) && keys[0];
  const route = isName(exchange) && isName(routingKey) ? { exchange, routingKey } : {};
  return { queue, message: message.with({ ...route, annotations }) };
}

// A client may have written the header itself.
const isName = (value: unknown): value is string =>
  typeof value === 'string' && Buffer.byteLength(value) <= 255;
