import { isUtf8 } from 'node:buffer';
import type { JsonObject } from '../contracts/index.js';
import type { Message } from '../message/message.js';
import { jsonOf } from './listing.js';

interface PayloadFormat {
  readonly encoding: 'auto' | 'base64';
  /** The most bytes of the body to show. */
  readonly truncate?: number | undefined;
}

const snakeCase = (name: string): string => name.replace(/[A-Z]/, '_$&').toLowerCase();

/** A message in the JSON of RabbitMQ's HTTP API. */
export function messageJson(message: Message, { encoding, truncate }: PayloadFormat): JsonObject {
  const shown = message.body.subarray(0, truncate);
  const readable = encoding === 'auto' && isUtf8(shown);
  const properties = Object.entries(jsonOf({ ...message.properties }));
  return {
    exchange: message.exchange,
    routing_key: message.routingKey,
    properties: Object.fromEntries(properties.map(([name, value]) => [snakeCase(name), value])),
    payload_bytes: message.bodySize,
    payload: shown.toString(readable ? 'utf8' : 'base64'),
    payload_encoding: readable ? 'string' : 'base64',
  };
}
