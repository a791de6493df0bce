import fc from 'fast-check';
import { expect, onTestFinished, test, vi } from 'vitest';
import { Message } from 'warrenmq';
import { HeadersRouter } from '../../../plugins/exchange-headers/router.js';
import { fuzzing } from '../../support/fuzz.js';
import { bindAll } from '../../support/routing.js';

test.each(['amq.headers', 'amq.match'])('%s matches all headers, or any', async (exchange) => {
  const { reached } = await bindAll(exchange, {
    all: { format: 'pdf', pages: 2, 'x-note': 'ignored' },
    any: { 'x-match': 'any', format: 'pdf', pages: 2 },
    present: { pages: null },
    withX: { 'x-match': 'all-with-x', 'x-note': 'counted' },
  });
  expect(await reached({ format: 'pdf', pages: 2 })).toEqual(['all', 'any', 'present']);
  expect(await reached({ pages: { '!': 'long', value: 2 } })).toEqual(['any', 'present']);
  expect(await reached({ pages: '2' })).toEqual(['present']);
  expect(await reached({ 'x-note': 'counted' })).toEqual(['withX']);
  expect(await reached({})).toEqual([]);
});

test('a table in a header is read once, however many rules ask for it', () => {
  const router = new HeadersRouter();
  for (let count = 0; count < 100; count++) router.bind({ arguments: { a: 1, table: { b: 2 } } });
  const read = vi.fn(() => 2);
  const table = Object.defineProperty({}, 'b', { get: read, enumerable: true });
  const to = vi.fn();
  router.route({ headers: { a: 1, table } }, to);
  expect(new Set(to.mock.calls.flat()).size).toBe(100);
  expect(read.mock.calls.length).toBeLessThan(5);
});

test('a binding with an unknown x-match is refused', async () => {
  const { ch } = await bindAll('amq.headers', { q: {} });
  await expect(ch.bindQueue('q', 'amq.headers', '', { 'x-match': 'most' })).rejects.toThrow(
    /406.*Invalid x-match field value/,
  );
});

test('a message is matched once, however many keys its CC adds', async () => {
  const { reached } = await bindAll('amq.headers', { q: { a: 1 } });
  const route = vi.spyOn(HeadersRouter.prototype, 'route');
  onTestFinished(() => route.mockRestore());
  expect(await reached({ a: 1, CC: ['b', 'c'] })).toEqual(['q']);
  expect(route).toHaveBeenCalledOnce();
});

function fits({ 'x-match': mode, ...wanted }, headers) {
  const names = Object.keys(wanted).filter((name) => mode.endsWith('x') || !name.startsWith('x-'));
  const met = (name) =>
    Object.hasOwn(headers, name) && [null, headers[name]].includes(wanted[name]);
  return mode.startsWith('all') ? names.every(met) : names.some(met);
}

test('the index matches as the definition does, while bindings come and go', () => {
  const names = fc.constantFrom('a', 'b', 'x-c', '__proto__');
  const table = fc.dictionary(names, fc.constantFrom(1, 2, '1', true, null), { maxKeys: 3 });
  const mode = fc.constantFrom('all', 'any', 'all-with-x', 'any-with-x');
  const binding = fc
    .tuple(table, mode)
    .map(([wanted, mode]) => ({ arguments: { ...wanted, 'x-match': mode } }));
  function holds(bindings, toggles, headers) {
    const router = new HeadersRouter();
    const bound = new Set();
    const message = Message.create({ properties: { headers } });
    for (const toggle of [...bindings.keys(), ...toggles]) {
      const one = bindings[toggle % bindings.length];
      if (bound.delete(one)) router.unbind(one);
      else {
        bound.add(one);
        router.bind(one);
      }
      const found = new Set();
      router.route(message, (match) => found.add(match));
      expect(bindings.map((each) => found.has(each))).toEqual(
        bindings.map((each) => bound.has(each) && fits(each.arguments, headers)),
      );
    }
  }
  const bindings = fc.array(binding, { minLength: 1 });
  fc.assert(fc.property(bindings, fc.array(fc.nat()), table, holds), fuzzing.runs(300));
});
