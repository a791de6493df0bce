// These functions decide which queue a key goes to. A change to them moves users' keys.

import { fieldIdentity, type Message, type Table } from 'warrenmq';

const FNV_OFFSET = 0x811c9dc5;
const FNV_PRIME = 0x01000193;

const properties = new Map<unknown, 'correlationId' | 'messageId' | 'timestamp'>([
  ['correlation_id', 'correlationId'],
  ['message_id', 'messageId'],
  ['timestamp', 'timestamp'],
]);

/** MurmurHash3's finalizer: every bit of the input affects every bit of the result. */
export function mix(value: number): number {
  let hash = Math.imul(value ^ (value >>> 16), 0x85ebca6b);
  hash = Math.imul(hash ^ (hash >>> 13), 0xc2b2ae35);
  return hash ^ (hash >>> 16);
}

export function hashText(text: string): number {
  let hash = FNV_OFFSET;
  for (let at = 0; at < text.length; at++) hash = Math.imul(hash ^ text.charCodeAt(at), FNV_PRIME);
  return mix(hash);
}

function hashRoutingKey({ data, keyStart, keyEnd }: Message): number {
  let hash = FNV_OFFSET;
  for (let at = keyStart; at < keyEnd; at++) hash = Math.imul(hash ^ data[at]!, FNV_PRIME);
  return mix(hash);
}

/** The hash of whatever part of a message these exchange arguments name. */
export function hasherFor(args: Table): (message: Message) => number {
  const header = args['hash-header'];
  const property = args['hash-property'];
  if (header !== undefined && property !== undefined) {
    throw new Error('hash-header and hash-property are mutually exclusive');
  }
  if (header !== undefined) {
    if (typeof header !== 'string') throw new Error('hash-header must be a string');
    return (message) => {
      const value = message.header(header);
      return hashText(typeof value === 'string' ? value : fieldIdentity(value));
    };
  }
  if (property === undefined) return hashRoutingKey;
  const name = properties.get(property);
  if (name) return (message) => hashText(String(message.property(name)));
  const given = typeof property === 'string' ? property : fieldIdentity(property);
  throw new Error(`Unsupported property: ${given}`);
}
