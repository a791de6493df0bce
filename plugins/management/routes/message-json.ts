// Messages in the JSON of RabbitMQ's API.

import { isUtf8 } from 'node:buffer';
import { type JsonObject, jsonOf, type Message, type Properties } from 'warrenmq';
import * as z from 'zod';
import { integer, orEmpty, table } from './fields.js';

const text = z.string().optional();
const octet = integer.pipe(z.number().min(0).max(255)).optional();

const properties = z.object({
  content_type: text,
  content_encoding: text,
  headers: z.optional(table),
  delivery_mode: octet,
  priority: octet,
  correlation_id: text,
  reply_to: text,
  expiration: text,
  message_id: text,
  timestamp: integer.pipe(z.number().min(0)).optional(),
  type: text,
  user_id: text,
  app_id: text,
  cluster_id: text,
});

const camelCase = (name: string): string => name.replace(/_(.)/, (_, next) => next.toUpperCase());
const snakeCase = (name: string): string => name.replace(/[A-Z]/, '_$&').toLowerCase();

function renamed<Value>(
  fields: Record<string, Value>,
  rename: (name: string) => string,
): Record<string, Value> {
  return Object.fromEntries(Object.entries(fields).map(([name, value]) => [rename(name), value]));
}

const isBase64 = (payload: string): boolean => !/[^\w+/=\s-]/.test(payload);

export const publication = z
  .object({
    routing_key: z.string(),
    properties: z.preprocess(orEmpty, properties),
    payload: z.string(),
    payload_encoding: z.enum(['string', 'base64']),
  })
  .refine((given) => given.payload_encoding === 'string' || isBase64(given.payload), {
    path: ['payload'],
    message: 'not base64',
  })
  .transform((given) => ({
    routingKey: given.routing_key,
    properties: renamed(given.properties, camelCase) as Properties,
    body: Buffer.from(given.payload, given.payload_encoding === 'string' ? 'utf8' : 'base64'),
  }));

export interface PayloadFormat {
  readonly encoding: 'auto' | 'base64';
  readonly truncate?: number | undefined;
}

export function messageJson(message: Message, { encoding, truncate }: PayloadFormat): JsonObject {
  const shown = message.body.subarray(0, truncate);
  const readable = encoding === 'auto' && isUtf8(shown);
  return {
    exchange: message.exchange,
    routing_key: message.routingKey,
    properties: renamed(jsonOf({ ...message.properties }), snakeCase),
    payload_bytes: message.bodySize,
    payload: shown.toString(readable ? 'utf8' : 'base64'),
    payload_encoding: readable ? 'string' : 'base64',
  };
}
