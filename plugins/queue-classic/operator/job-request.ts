import { type Message, parseInput, type Queue, type Table, type Withdrawal } from 'warrenmq';
import * as z from 'zod';
import { invalid } from '../arguments.js';
import { filterSchema, isEmpty, natural } from './filter.js';

const MAX_IDS = 100_000;

const choiceSchema = filterSchema.extend({
  ids: z.array(natural).max(MAX_IDS).optional(),
  all: z.boolean().optional(),
  limit: natural.optional(),
});
const moveSchema = choiceSchema.extend({ destination: z.string() });

export const ACTIONS = ['delete', 'move', 'replay'] as const;
export type Action = (typeof ACTIONS)[number];

/** What an operator wants done, and to which messages of a queue. */
export type JobRequest = z.output<typeof choiceSchema> & {
  readonly action: Action;
  readonly destination?: string;
};

export async function parseJobRequest(
  action: Action,
  queue: Queue,
  input: unknown,
): Promise<JobRequest> {
  const schema = action === 'move' ? moveSchema : choiceSchema;
  const request: JobRequest = { action, ...(await parseInput(schema, input, 'the request')) };
  const chosen = request.ids !== undefined || !isEmpty(request);
  if (request.all && chosen) throw invalid('give either all, or ids and filters, not both');
  // A replay loses nothing, so only a replay may default to all messages.
  if (!request.all && !chosen && request.limit === undefined && action !== 'replay') {
    throw invalid(`say which messages to ${action}: by ids, routing key, headers, limit, or all`);
  }
  if (request.destination !== undefined && queue.vhost.queue(request.destination) === queue) {
    throw invalid(`messages cannot be moved from ${queue.label} to itself`);
  }
  return request;
}

/**
 * Tells a message that an operator moves from one that is published, on whichever node it arrives.
 * A full queue refuses it and drops nothing, and `deduplication` lets it pass.
 */
const annotations = { moved: true };

/** Where a message is to go, or why it has to stay. A deleted one goes nowhere. */
export function destinationOf(request: JobRequest, message: Message): Withdrawal['to'] | string {
  if (request.action === 'delete') return undefined;
  if (request.action === 'replay') return replayDestination(message);
  return { queue: request.destination!, message: message.with({ annotations }) };
}

/** The message keeps its `x-death`, and gets back its original exchange and routing key. */
function replayDestination(message: Message): Withdrawal['to'] | string {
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
