import fc from 'fast-check';
import { expect, test } from 'vitest';
import { Message } from 'warrenmq';
import { QueuedIdCache } from '../../../plugins/deduplication/queued-id-cache.js';
import { fuzzing } from '../../support/fuzz.js';

const ids = [...'abcdefghijkl'];
const messageOf = (messageId) => Message.create({ properties: { messageId } });
const step = fc.oneof(
  { weight: 6, arbitrary: fc.record({ enters: fc.constantFrom(...ids) }) },
  { weight: 2, arbitrary: fc.record({ leaves: fc.nat(30) }) },
  fc.record({ size: fc.integer({ min: 1, max: 20 }) }),
);

test('across its batches, the cache has exactly the ids that a list would have', () => {
  const property = fc.property(fc.array(step, { minLength: 40, maxLength: 80 }), (steps) => {
    let settings = { size: 20 };
    const cache = new QueuedIdCache({ watch: async () => {} }, settings, 3);
    let list = [];
    for (const [serial, { enters, leaves, size }] of steps.entries()) {
      if (enters) {
        cache.entered(serial, messageOf(enters));
        list.push({ serial, id: enters });
      } else if (size) {
        settings = { size };
        cache.configure(settings);
      } else {
        cache.left(serial - leaves);
        list = list.filter((one) => one.serial !== serial - leaves);
      }
      list = list.slice(-settings.size);
      expect(cache.size).toBe(list.length);
      const known = ids.filter((id) => !cache.check(messageOf(id)));
      expect(known).toEqual(ids.filter((id) => list.some((one) => one.id === id)));
    }
  });
  fc.assert(property, fuzzing.runs(30));
});

test('a cache that is made much smaller forgets its ids in several turns', async () => {
  const cache = new QueuedIdCache({ watch: async () => {} }, { size: 100_000 });
  const message = messageOf('a');
  for (let serial = 0; serial < 50_000; serial++) cache.entered(serial, message);
  cache.configure({ size: 10 });
  expect(cache.size).toBeGreaterThan(10_000);
  await expect.poll(() => cache.size).toBe(10);
});
