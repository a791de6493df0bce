// Messages in the JSON of RabbitMQ's API.

import type { Properties } from 'warrenmq';
import * as z from 'zod';
import { integer, orEmpty, table } from './fields.js';

const text = z.string().optional();
const octet = integer.pipe(z.number().min(0).max(255)).optional();
const timestamp = z.union(
  [integer.pipe(z.number().min(0)), z.uint64()],
  'expected an integer from 0 to 2^64 - 1',
);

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
  timestamp: timestamp.optional(),
  type: text,
  user_id: text,
  app_id: text,
  cluster_id: text,
});

const camelCase = (name: string): string => name.replace(/_(.)/, (_, next) => next.toUpperCase());

const inCamelCase = (fields: object): Properties =>
  Object.fromEntries(Object.entries(fields).map(([name, value]) => [camelCase(name), value]));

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
    properties: inCamelCase(given.properties),
    body: Buffer.from(given.payload, given.payload_encoding === 'string' ? 'utf8' : 'base64'),
  }));
