import { identityOf, keyOf, propertiesOf, routingKeysOf, type TraceEvent } from './events.js';

/** One entry of a trace file. Fields that are `undefined` are left out. */
interface TraceRecord {
  readonly timestamp: string;
  readonly type: string;
  readonly payload?: Buffer | undefined;
  readonly [field: string]: unknown;
}

/** The fields that RabbitMQ's trace files have, under its names, and some more. */
export function recordOf(event: TraceEvent, node: string, maxPayloadBytes: number): TraceRecord {
  const { type, message, session } = event;
  const hasContent = type === 'published' || type === 'delivered';
  return {
    timestamp: new Date(event.time).toISOString(),
    type: type === 'delivered' ? 'received' : type,
    key: keyOf(event),
    node,
    connection: session?.connection.name,
    vhost: event.vhost.name,
    user: session?.connection.user.name,
    channel: session?.number,
    exchange: message.exchange,
    routing_keys: routingKeysOf(message),
    queue: event.queue,
    routed_queues: event.routedQueues,
    redelivered: event.redelivered,
    reason: event.reason,
    ...identityOf(message),
    properties: hasContent ? propertiesOf(message) : undefined,
    payload_bytes: message.bodySize,
    payload: hasContent ? message.body.subarray(0, maxPayloadBytes) : undefined,
  };
}

function toJson(value: unknown): string {
  return JSON.stringify(value, function (this: Record<string, unknown>, name, converted) {
    const original = this[name];
    if (Buffer.isBuffer(original)) return original.toString('base64');
    return typeof original === 'bigint' ? String(original) : converted;
  });
}

function labelOf(field: string): string {
  const words = field === 'vhost' ? 'virtual host' : field.replace('_', ' ');
  return `${words[0]!.toUpperCase()}${words.slice(1)}:`.padEnd(16);
}

// Values are quoted as in JSON, so that nothing in a message can pass for a line of the trace.
function text({ timestamp, type, payload, ...fields }: TraceRecord): string {
  const lines = Object.entries({ ...fields, payload: payload?.toString() })
    .filter(([, value]) => value !== undefined)
    .map(([field, value]) => `${labelOf(field)}${toJson(value)}\n`);
  return `${'='.repeat(80)}\n${timestamp}: Message ${type}\n\n${lines.join('')}\n`;
}

function json(record: TraceRecord): string {
  return `${toJson({ ...record, payload: record.payload?.toString('base64') })}\n`;
}

export const formats = { text, json };
