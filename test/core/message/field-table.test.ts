import fc from 'fast-check';
import { expect, test } from 'vitest';
import { decodeTable, encodeTable, fieldIdentity, fieldType } from 'warrenmq';
import { entry, nested } from '../../support/amqp-frames.js';
import { damaged, tables } from '../../support/fields.js';
import { fuzzing } from '../../support/fuzz.js';

test('any table decodes to what was encoded', () => {
  const holds = (table) => void expect(decodeTable(encodeTable(table))).toEqual(table);
  fc.assert(fc.property(tables, holds), fuzzing.runs(300));
});

test('damaged bytes are either a table or malformed', () => {
  function holds(bytes) {
    let table;
    try {
      table = decodeTable(bytes);
    } catch (error) {
      return void expect(error.code).toBe('malformed');
    }
    expect(fieldIdentity(decodeTable(encodeTable(table)))).toBe(fieldIdentity(table));
  }
  fc.assert(fc.property(damaged(tables.map(encodeTable)), holds), fuzzing.runs(1000));
});

test.each([
  ['t', '01', 'bool', true],
  ['b', 'ff', 'byte', -1],
  ['B', 'ff', 'unsignedbyte', 255],
  ['s', 'fffe', 'short', -2],
  ['u', 'fffe', 'unsignedshort', 65534],
  ['I', 'fffffffd', 'signedint', -3],
  ['i', 'fffffffd', 'unsignedint', 2 ** 32 - 3],
  ['l', '0000000000000005', 'long', 5],
  ['l', '7fffffffffffffff', 'long', 2n ** 63n - 1n],
  ['f', '3fc00000', 'float', 1.5],
  ['d', '4000000000000000', 'double', 2],
  ['D', '020000013a', 'decimal', 3.14],
  ['T', '000000000000003c', 'timestamp', new Date(60_000)],
  ['V', '', 'void', null],
  ['S', '00000002c3a9', 'longstr', 'é'],
  ['S', '00000001ff', 'longstr', Buffer.of(255)],
  ['x', '0000000161', 'binary', Buffer.from('a')],
  ['A', '00000003620156', 'array', [1, null]],
  ['F', '00000003016156', 'table', { a: null }],
])('the field %s %s is a %s, and is encoded again as it came', (tag, hex, type, value) => {
  const bytes = entry('field', tag, Buffer.from(hex, 'hex'));
  const table = decodeTable(bytes);
  expect([fieldType(table, 'field'), table.field]).toEqual([type, value]);
  expect(encodeTable(table)).toEqual(bytes);
});

test('a field named __proto__ is only a field', () => {
  const table = decodeTable(encodeTable({ ['__proto__']: { admin: true } }));
  expect(Object.entries(table)).toEqual([['__proto__', { admin: true }]]);
  expect([table.admin, table.toString, {}.admin]).toEqual([undefined, undefined, undefined]);
});

test('of two fields with one name, the first counts', () => {
  const bytes = Buffer.concat([entry('a', 'B', [1]), entry('a', 'B', [2])]);
  expect(decodeTable(bytes)).toEqual({ a: 1 });
});

test('nesting is refused past the limit, long before the stack ends', () => {
  expect(decodeTable(nested(3), 3)).toEqual({ n: { n: { n: {} } } });
  expect(() => decodeTable(nested(4), 3)).toThrow('tables are nested more than 3 deep');
  expect(() => decodeTable(nested(20_000))).toThrow('tables are nested more than 1024 deep');
});

test('identity ignores the width of integers and the order of fields, and nothing else', () => {
  expect(fieldIdentity({ a: 1, b: [2n] })).toBe(fieldIdentity({ b: [2], a: 1 }));
  const values = [1, '1', [1], true, 'true', null, Buffer.from('1'), new Date(1), {}, [], ''];
  expect(new Set(values.map(fieldIdentity)).size).toBe(values.length);
});
