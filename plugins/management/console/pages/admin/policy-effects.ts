// What a change of policy does to the queues and exchanges that exist.

import type { PolicyPreviewRow } from 'warrenmq';
import { path, post, read, withQuery } from '../../api/client.js';
import type { Exchange, Fields, Queue } from '../../api/types.js';
import { bytes, duration, plural } from '../../format.js';

/** A policy that is not stored yet: the path that it would be PUT to, and the body. */
export interface Proposal {
  readonly vhost: string;
  readonly target: string;
  readonly body: Fields;
}

export interface Effect extends PolicyPreviewRow {
  /** The messages that are ready in a queue. */
  readonly ready?: number;
  /** What is lost at once, or as time passes. The operator has to agree to it. */
  readonly losses: string[];
  /** What may be lost once more messages come. */
  readonly risks: string[];
}

type Consequences = Pick<Effect, 'losses' | 'risks'>;

/** A queue's settings under a policy. As in the queue, the lower of two limits holds. */
function settingsOf(queue: Queue, definition: Fields) {
  const given = (key: string): unknown[] =>
    [queue.arguments[`x-${key}`], definition[key]].filter((value) => value !== undefined);
  const limit = (key: string): number =>
    Math.min(
      ...given(key)
        .map(Number)
        .filter((value) => value >= 0),
    );
  // A quorum queue prefers its policy's overflow, and a classic queue its argument.
  const overflow = given('overflow').at(queue.type === 'quorum' ? -1 : 0) ?? 'drop-head';
  return {
    maxLength: limit('max-length'),
    maxBytes: limit('max-length-bytes'),
    ttlMs: limit('message-ttl'),
    expiresMs: limit('expires'),
    deliveryLimit: limit('delivery-limit'),
    dropsHead: overflow === 'drop-head',
    deadLetters: given('dead-letter-exchange').length > 0,
  };
}

function span(milliseconds: number): string {
  return milliseconds < 10_000 ? `${milliseconds} ms` : duration(milliseconds);
}

/** How many ready messages do not fit. Under a byte limit, that is estimated from their mean size. */
function excessOf(queue: Queue, maxLength: number, maxBytes: number): string | undefined {
  const { messages_ready: ready, message_bytes_ready: size } = queue;
  if (queue.state === 'down') {
    return Math.min(maxLength, maxBytes) < Infinity ? 'an unknown number of messages' : undefined;
  }
  const byLength = Math.max(ready - maxLength, 0);
  const byBytes = size > maxBytes ? Math.ceil((ready * (size - maxBytes)) / size) : 0;
  if (byBytes > byLength) return `about ${plural(byBytes, 'message')}`;
  return byLength > 0 ? plural(byLength, 'message') : undefined;
}

function forQueue(queue: Queue, definition: Fields): Consequences {
  const before = settingsOf(queue, queue.effective_policy_definition);
  const after = settingsOf(queue, definition);
  const drops = after.deadLetters ? 'Dead-letters' : 'Drops';
  const losses: string[] = [];
  const risks: string[] = [];

  const excess = after.dropsHead && excessOf(queue, after.maxLength, after.maxBytes);
  if (excess) losses.push(`${drops} ${excess} at once.`);
  if (after.ttlMs < before.ttlMs) {
    losses.push(`${drops} each new message that waits ${span(after.ttlMs)}.`);
  }
  if (after.expiresMs < before.expiresMs) {
    losses.push(`Is deleted with its messages once unused for ${span(after.expiresMs)}.`);
  }

  const whenFull = after.dropsHead ? `${drops} its oldest` : 'Refuses messages';
  const isNew = (key: 'maxLength' | 'maxBytes'): boolean =>
    after[key] < (after.dropsHead === before.dropsHead ? before[key] : Infinity);
  if (isNew('maxLength')) risks.push(`${whenFull} beyond ${plural(after.maxLength, 'message')}.`);
  if (isNew('maxBytes')) risks.push(`${whenFull} beyond ${bytes(after.maxBytes)}.`);
  if (after.deliveryLimit < before.deliveryLimit) {
    risks.push(`${drops} a message after ${plural(after.deliveryLimit + 1, 'failed attempt')}.`);
  }
  if (before.deadLetters && !after.deadLetters) risks.push('Drops what it used to dead-letter.');
  return { losses, risks };
}

function forExchange(exchange: Exchange, definition: Fields): Consequences {
  const key = 'alternate-exchange';
  const had = key in exchange.effective_policy_definition;
  const lost = had && !(key in definition) && !(key in exchange.arguments);
  return { losses: [], risks: lost ? ['Drops what went to its alternate exchange.'] : [] };
}

const COLUMNS =
  'name,type,state,arguments,effective_policy_definition,messages_ready,message_bytes_ready';

async function byName<Row extends { name: string }>(
  list: string,
  signal?: AbortSignal,
): Promise<Map<string, Row>> {
  const rows = await read<Row[]>(withQuery(list, { columns: COLUMNS }), signal);
  return new Map(rows.map((row) => [row.name, row]));
}

/** What the proposal would start or stop applying to. Queues that lose messages come first. */
export async function effectsOf(proposal: Proposal, signal?: AbortSignal): Promise<Effect[]> {
  const { vhost, target, body } = proposal;
  const rows = await post<PolicyPreviewRow[]>(`${target}/preview`, body, signal);
  const has = (kind: string): boolean => rows.some((row) => row.kind === kind);
  const [queues, exchanges] = await Promise.all([
    has('queue') ? byName<Queue>(path`queues/${vhost}`, signal) : undefined,
    has('exchange') ? byName<Exchange>(path`exchanges/${vhost}`, signal) : undefined,
  ]);
  const effects = rows.flatMap((row): Effect[] => {
    const definition = row.effective_policy_definition;
    if (row.kind === 'exchange') {
      const exchange = exchanges?.get(row.name);
      return exchange ? [{ ...row, ...forExchange(exchange, definition) }] : [];
    }
    const queue = queues?.get(row.name);
    return queue ? [{ ...row, ready: queue.messages_ready, ...forQueue(queue, definition) }] : [];
  });
  return effects.sort((one, other) => other.losses.length - one.losses.length);
}
