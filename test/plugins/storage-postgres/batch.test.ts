import fc from 'fast-check';
import { expect, test } from 'vitest';
import { Message } from 'warrenmq';
import { Batch, MAX_ENTRIES } from '../../../plugins/storage-postgres/log/batch.js';
import { BatchIndex } from '../../../plugins/storage-postgres/log/batch-index.js';
import { SharedOwners } from '../../../plugins/storage-postgres/log/owners.js';
import { Replay } from '../../../plugins/storage-postgres/log/replay.js';

const range = (length, from = 0) => Array.from({ length }, (_, at) => from + at);

/** The stored batches of a log that has sent each message to all of these owners. */
function fanOut(messages, owners) {
  const shared = new SharedOwners();
  const message = Message.create({ body: 'x' });
  return range(Math.floor((messages * owners) / MAX_ENTRIES)).map((at) => {
    const batch = new Batch(at * MAX_ENTRIES);
    for (const position of range(MAX_ENTRIES, batch.first)) {
      batch.add(position, `q${position % owners}`, message, true, Infinity);
    }
    batch.seal();
    batch.markStored(shared);
    return batch;
  });
}

test('a batch has the same entries once it is stored, however its messages were fanned out', () => {
  const oneFanOut = fc.record({
    from: fc.nat(60),
    width: fc.integer({ min: 1, max: 100 }),
    gap: fc.nat(1),
    sameMessage: fc.boolean(),
    durable: fc.boolean(),
    deadline: fc.constantFrom(Infinity, 1000),
    removed: fc.nat(200),
  });
  const contentOf = (batch) => ({
    entries: range(batch.count).map((slot) => [
      batch.ownerAt(slot),
      batch.entryAt(slot),
      batch.startAt(slot),
      batch.lengthAt(slot),
      batch.slotOf(batch.positionAt(slot)),
    ]),
    slots: range(160).map((owner) => batch.liveSlotsOf(`q${owner}`)),
  });
  const log = fc.array(fc.array(oneFanOut, { minLength: 1, maxLength: 4 }), { maxLength: 6 });
  const property = fc.property(log, (batches) => {
    const shared = new SharedOwners();
    let message = Message.create({ body: '' });
    let position = 0;
    for (const fanOuts of batches) {
      const batch = new Batch(position);
      const slots = range(160).map(() => []);
      for (const { from, width, gap, sameMessage, durable, deadline, removed } of fanOuts) {
        if (!sameMessage) message = Message.create({ body: `${position}` });
        for (const owner of range(width, from)) {
          batch.add(position++, `q${owner}`, message, durable, deadline);
          if (owner === removed) batch.remove(batch.count - 1);
          else slots[owner].push(batch.count - 1);
        }
        position += gap;
      }
      batch.seal();
      const before = JSON.stringify({ ...contentOf(batch), slots });
      batch.markStored(shared);
      expect(JSON.stringify(contentOf(batch))).toBe(before);
    }
  });
  fc.assert(property, { seed: 3, numRuns: 60 });
});

test('a wide fan-out keeps nothing for each entry', () => {
  const batches = fanOut(20, 3000);
  const slices = batches.flatMap(({ owners }) => owners.slices);
  expect(new Set(slices.map(({ list }) => list)).size).toBe(3);
  expect(slices.length).toBeLessThanOrEqual(3 * batches.length);
  expect(Math.max(...batches.map(({ entries }) => entries.length))).toBeLessThanOrEqual(2 * 27);
});

test.each([
  { batches: 5000, owners: 1000, longest: 1 },
  { batches: 5000, owners: 2, longest: 256 },
  { batches: 5, owners: 2, entries: 1000, longest: 2048 },
])('the runs of a replay have all entries, and are quick to list: %o', async (given) => {
  const { batches, owners, entries = 1, longest } = given;
  const index = new BatchIndex();
  const message = Message.create({ body: 'x' });
  for (const at of range(batches)) {
    const batch = new Batch(at * entries);
    for (const position of range(entries, batch.first)) {
      batch.add(position, `${position % owners}`, message, true, Infinity);
    }
    index.push(batch);
  }
  const next = range(owners);
  const counts = [];
  await new Replay(index, Infinity, 0).runs((owner, { first, last, count }) => {
    expect([first, last]).toEqual([next[owner], first + (count - 1) * owners]);
    next[owner] = last + owners;
    counts.push(count);
  });
  expect(next).toEqual(range(owners, batches * entries));
  expect(Math.max(...counts)).toBe(longest);
});
