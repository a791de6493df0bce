import fc from 'fast-check';
import { expect, test } from 'vitest';
import { Message, readName } from 'warrenmq';
import { editProperties, NO_PROPERTIES } from '../../../core/message/properties.js';
import { entry, onlyHeaders, sized } from '../../support/amqp-frames.js';
import { damaged, properties } from '../../support/fields.js';
import { fuzzing } from '../../support/fuzz.js';

const name = fc.string({ unit: 'binary', maxLength: 60 });
const body = fc.oneof(fc.nat(100), fc.nat(20_000)).map((size) => Buffer.alloc(size, 'body'));
const messages = fc.record({ exchange: name, routingKey: name, properties, body });
const encode = (given) => editProperties(NO_PROPERTIES, given);

function fromWire(encoded, { exchange = '', routingKey = '', body = Buffer.alloc(0) } = {}) {
  const route = Buffer.concat([sized(exchange, 1), sized(routingKey, 1)]);
  const message = Message.fromWire(route, 0, encoded, 0, encoded.length, body.length);
  body.copy(message.data, message.bodyStart);
  return message;
}

const plain = ({ exchange, routingKey, properties, body }) => ({
  exchange,
  routingKey,
  properties,
  body: body.toString('latin1'),
});

test('a message reads the same whether made, received, retained or stored', () => {
  function holds(fields) {
    const received = fromWire(encode(fields.properties), fields);
    const stored = Message.decode(received.data.subarray(received.start, received.end));
    for (const message of [Message.create(fields), received, received.retained(), stored]) {
      expect(plain(message)).toEqual(plain(fields));
    }
  }
  fc.assert(fc.property(messages, holds), fuzzing.runs(200));
});

test('one property or header reads as it does among all', () => {
  function holds(given, absent) {
    const message = fromWire(encode(given));
    const { headers = {}, deliveryMode, priority, expiration = Infinity } = given;
    for (const [key, value] of Object.entries(given)) expect(message.property(key)).toEqual(value);
    for (const key of [...Object.keys(headers), `?${absent}`]) {
      expect(message.header(key)).toEqual(headers[key]);
    }
    expect(message).toMatchObject({ persistent: deliveryMode === 2, priority, ttl: +expiration });
  }
  fc.assert(fc.property(properties, name, holds), fuzzing.runs(300));
});

test('a changed copy merges properties and headers, and spares the original', () => {
  function holds(fields, changes) {
    const message = Message.create(fields);
    const expected = { ...fields.properties, ...changes };
    if (changes.headers) expected.headers = { ...fields.properties.headers, ...changes.headers };
    const changed = message.with({ properties: changes, annotations: { noted: 1 } });
    expect(plain(changed)).toEqual(plain({ ...fields, properties: expected }));
    expect(changed.annotations).toEqual({ noted: 1 });
    expect(plain(message)).toEqual(plain(fields));
  }
  fc.assert(fc.property(messages, properties, holds), fuzzing.runs(200));
});

test('taking one header out leaves the bytes of the others', () => {
  const kept = [entry('narrow', 'b', [1]), entry('narrow', 'u', [0, 2])];
  const message = fromWire(onlyHeaders(kept[0], entry('gone', 'V'), kept[1]));
  const changed = message.with({ properties: { headers: { gone: undefined } } });
  const { data, propertiesStart, bodyStart } = changed;
  expect(data.subarray(propertiesStart, bodyStart)).toEqual(onlyHeaders(...kept));
});

test('damaged properties are malformed, or else safe to read and change', () => {
  function holds(bytes) {
    let message;
    try {
      message = fromWire(bytes, { body: Buffer.from('body') });
    } catch (error) {
      return void expect(error.code).toBe('malformed');
    }
    const changed = message.with({ properties: { headers: { added: 1 } } });
    expect(changed.headers).toEqual({ ...message.headers, added: 1 });
    expect(changed.body.toString()).toBe('body');
  }
  fc.assert(fc.property(damaged(properties.map(encode)), holds), fuzzing.runs(1000));
});

test('remembered names are never mistaken for each other', () => {
  const data = Buffer.alloc(8192);
  function holds(names, start, filler) {
    const read = (text) => readName(data.fill(filler), start, start + data.write(text, start));
    expect([...names, ...names].map(read)).toEqual([...names, ...names]);
  }
  const alike = fc.string({
    unit: fc.constantFrom('a', 'b', '\0', 'é'),
    maxLength: 70,
    size: 'max',
  });
  const names = fc.array(fc.oneof(alike, fc.string({ maxLength: 5 })), { minLength: 200 });
  fc.assert(fc.property(names, fc.nat(8), fc.nat(255), holds), fuzzing.runs(50));
});
