import { decodeTable, fieldIdentity, fieldType } from 'warrenmq';
import { findProperty, slots } from '../../core/message/properties.js';

/** Headers with their wire types, in one order. Only the time of a death may differ. */
function headersOf(encoded) {
  const at = findProperty(encoded, 0, slots.headers);
  if (at < 0) return undefined;
  const table = decodeTable(encoded.subarray(at + 4, at + 4 + encoded.readUInt32BE(at)));
  const show = (name) => `${name}:${fieldType(table, name)}=${fieldIdentity(table[name])}`;
  return Object.keys(table)
    .sort()
    .map(show)
    .join(' ')
    .replace(/"time":T\d+/g, '"time"');
}

/** A received method as one line, without what each broker makes up for itself. */
export function lineOf({ is, channel, encoded, properties, ...fields }) {
  // A broker is free to confirm one message with or without the flags.
  if (is === 'basic.ack' || is === 'basic.nack') return `${channel} ${is} tag=${fields.tag}`;
  const content = encoded && { ...properties, headers: headersOf(encoded) };
  const shown = Object.entries({ ...fields, ...content }).filter(
    ([, value]) => value !== undefined,
  );
  return [channel, is, ...shown.map(([name, value]) => `${name}=${value}`)]
    .join(' ')
    .replace('<<"quorum">>', 'quorum')
    .replace(/(amq\.gen-|amq\.ctag-)[\w-]+/g, '$1*')
    .replace(/(amq\.rabbitmq\.reply-to\.)\S+/g, '$1*');
}
