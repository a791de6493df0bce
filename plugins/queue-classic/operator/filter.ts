import { encodeJson, type JsonObject, jsonOf, type Message, parseJson } from 'warrenmq';
import * as z from 'zod';
import { invalid } from '../arguments.js';

/** Flags and query parameters are text, so a number may come as its digits. */
export const natural = z.union(
  [z.int().nonnegative(), z.string().trim().regex(/^\d+$/).transform(Number).pipe(z.int())],
  'expected a whole number',
);

const isObject = (value: unknown): boolean =>
  typeof value === 'object' && value !== null && !Array.isArray(value);

export const filterSchema = z.strictObject({
  routing_key: z.string().optional(),
  // `z.record` would drop a header named `__proto__`, and the filter would match more.
  headers: z.custom<JsonObject>(isObject, 'expected an object').optional(),
});

/** Which messages are meant: those with this routing key, and with all of these headers. */
export type Filter = z.output<typeof filterSchema>;

export const isEmpty = ({ routing_key, headers = {} }: Filter): boolean =>
  routing_key === undefined && Object.keys(headers).length === 0;

const asText = (value: unknown): string =>
  typeof value === 'object' ? encodeJson(value) : String(value);

/** Values are compared as text, since an operator cannot see whether a publisher sent 7 or "7". */
export function matcher({ routing_key: key, headers = {} }: Filter): (message: Message) => boolean {
  const wanted = Object.entries(headers).map(([name, value]) => [name, asText(value)] as const);
  const has = (message: Message, name: string, text: string): boolean => {
    const value = message.header(name);
    return value !== undefined && asText(jsonOf({ value }).value) === text;
  };
  return (message) =>
    (key === undefined || message.routingKey === key) &&
    wanted.every(([name, text]) => has(message, name, text));
}

/** The headers of a filter as a command line or a query gives them: `NAME=VALUE`, or JSON. */
export function headersFrom({ header, headers }: Readonly<Record<string, unknown>>): unknown {
  if (header === undefined) {
    return headers === undefined ? headers : parseJson(String(headers), 'headers');
  }
  if (headers !== undefined) throw invalid('give either header or headers, not both');
  const [name, ...value] = String(header).split('=');
  if (value.length === 0) throw invalid(`header: expected NAME=VALUE, but got '${header}'`);
  return { [name!]: value.join('=') };
}
