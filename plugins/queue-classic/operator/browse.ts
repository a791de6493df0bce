import {
  BrokerError,
  type Browsed,
  type JsonObject,
  messageJson,
  parseInput,
  type Queue,
  type QueueBackend,
} from 'warrenmq';
import * as z from 'zod';
import { filterSchema, isEmpty, matcher, natural } from './filter.js';

/** How many messages a scan asks its queue for at a time. */
export const BATCH_SIZE = 2048;
const MAX_ROWS = 10_000;
const MAX_BYTES = 32 * 1024 * 1024;

const requestSchema = filterSchema.extend({
  after: natural.default(0),
  limit: natural.pipe(z.number().min(1).max(MAX_ROWS)).default(50),
  encoding: z.enum(['auto', 'base64']).default('auto'),
  truncate: natural.default(50_000),
});

export interface Listing {
  readonly messages: JsonObject[];
  /** What to give as `after` to go on, or `null` at the end of the queue. */
  readonly next: number | null;
}

export function browsable(queue: Queue): Required<Pick<QueueBackend, 'browse' | 'withdraw'>> {
  const { backend, label, type } = queue;
  if (backend.browse && backend.withdraw) return backend as Required<QueueBackend>;
  throw new BrokerError(
    'not-implemented',
    `${label} is of type '${type}', which cannot be browsed`,
  );
}

function rowOf(browsed: Browsed, request: z.output<typeof requestSchema>): JsonObject {
  const { id, message, deliveries, notBefore } = browsed;
  const retryAt = notBefore > 0 ? new Date(notBefore).toISOString() : null;
  return { id, ...messageJson(message, request), deliveries, retry_at: retryAt };
}

/** A page of the messages that match. It may be short if the search has taken `timeoutMs`. */
export async function browse(queue: Queue, input: unknown, timeoutMs: number): Promise<Listing> {
  const request = await parseInput(requestSchema, input, 'the request');
  const matches = matcher(request);
  const deadline = performance.now() + timeoutMs;
  const messages: JsonObject[] = [];
  let room = MAX_BYTES;
  let after: number | undefined = request.after;
  do {
    const batch = isEmpty(request)
      ? Math.min(request.limit - messages.length, BATCH_SIZE)
      : BATCH_SIZE;
    const page = await browsable(queue).browse(after, batch);
    for (const browsed of page.messages) {
      const { message } = browsed;
      if (messages.length === request.limit || room <= 0) return { messages, next: after };
      after = browsed.id;
      if (!matches(message)) continue;
      messages.push(rowOf(browsed, request));
      room -= message.bodyStart - message.start + Math.min(message.bodySize, request.truncate);
    }
    after = page.next;
  } while (after !== undefined && messages.length < request.limit && performance.now() < deadline);
  return { messages, next: after ?? null };
}
