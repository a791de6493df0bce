import { StompError } from './errors.js';
import type { Frame } from './frame.js';

/** Where a destination leads. For a queue, that is the default exchange and the queue's name. */
export interface Destination {
  readonly text: string;
  /** `queue` is declared on first use, and `existing-queue` is not. */
  readonly kind: 'queue' | 'existing-queue' | 'topic' | 'exchange';
  readonly exchange: string;
  readonly key: string;
}

export const TEMP_QUEUE = '/temp-queue/';
const REPLY_QUEUE = '/reply-queue/';
const PREFIXES = ['/exchange', '/topic', '/queue', '/amq/queue', REPLY_QUEUE];

/** The destination that a SEND or SUBSCRIBE frame names. */
export function destinationOf({ command, headers }: Frame, topicExchange: string): Destination {
  const text = headers.get('destination');
  if (text === undefined) {
    const detail = `"${command}" must include a 'destination' header\n`;
    throw new StompError('Missing destination', detail);
  }
  if (isUnder('/queue', text)) {
    return { text, kind: 'queue', exchange: '', key: nameAfter('/queue', text, 'queue') };
  }
  if (isUnder('/topic', text)) {
    const key = nameAfter('/topic', text, 'topic');
    return { text, kind: 'topic', exchange: topicExchange, key };
  }
  if (isUnder('/exchange', text)) {
    const rest = text.slice('/exchange'.length);
    const [, exchange, key = '', extra] = rest.split('/', 4);
    if (!exchange || extra !== undefined) throw invalid(rest, 'exchange');
    return { text, kind: 'exchange', exchange: withSlashes(exchange), key: withSlashes(key) };
  }
  if (isUnder('/amq/queue', text)) {
    const key = nameAfter('/amq/queue', text, 'amqqueue');
    return { text, kind: 'existing-queue', exchange: '', key };
  }
  if (text.startsWith(REPLY_QUEUE)) {
    return { text, kind: 'existing-queue', exchange: '', key: text.slice(REPLY_QUEUE.length) };
  }
  if (text.startsWith(TEMP_QUEUE)) {
    const detail = `'${text}' is not a valid destination for '${command}'\n`;
    throw new StompError('Invalid destination', detail);
  }
  if (text === '') throw new StompError('Invalid destination', 'Destination cannot be blank');
  if (!text.includes('/')) {
    return { text, kind: 'queue', exchange: '', key: withSlashes(text) };
  }
  throw new StompError(
    'Unknown destination',
    `'${text}' is not a valid destination.\n` +
      `Valid destination types are: /temp-queue, ${PREFIXES.join(', ')}.\n`,
  );
}

/** The `destination` header of a message that was published to this exchange with this key. */
export function describeRoute(exchange: string, key: string, topicExchange: string): string {
  if (exchange === '') return `/queue/${percentEncode(key)}`;
  if (exchange === topicExchange) return `/topic/${percentEncode(key)}`;
  const base = `/exchange/${percentEncode(exchange)}`;
  return key === '' ? base : `${base}/${percentEncode(key)}`;
}

/** A `reply-to` property as a destination that a client can send to. */
export function describeReplyTo(replyTo: string): string {
  return PREFIXES.some((prefix) => replyTo.startsWith(prefix)) ? replyTo : REPLY_QUEUE + replyTo;
}

const isUnder = (prefix: string, text: string): boolean => `${text}/`.startsWith(`${prefix}/`);

function nameAfter(prefix: string, text: string, kind: string): string {
  const name = text.slice(prefix.length + 1);
  if (name === '' || name.includes('/')) throw invalid(text.slice(prefix.length), kind);
  return withSlashes(name);
}

const withSlashes = (name: string): string => name.replaceAll('%2F', '/');

const invalid = (rest: string, kind: string): StompError =>
  new StompError('Invalid destination', `'${rest}' is not a valid ${kind} destination\n`);

function percentEncode(name: string): string {
  let encoded = '';
  for (const character of name) {
    const plain = character >= ' ' && character <= '~' && character !== '%' && character !== '/';
    encoded += plain ? character : encodeURIComponent(character);
  }
  return encoded;
}
