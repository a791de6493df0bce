import { expect, test } from 'vitest';
import { MemoryBudget } from 'warrenmq';
import { Entry } from '../../../plugins/queue-classic/backlog/entry.js';
import { EntryList } from '../../../plugins/queue-classic/backlog/entry-list.js';
import { QueueMemory } from '../../../plugins/queue-classic/backlog/queue-memory.js';
import { Selection } from '../../../plugins/queue-classic/backlog/selection.js';

test('long runs of requeued entries are packed, and all leave in their order of arrival', () => {
  const list = new EntryList(new QueueMemory(new MemoryBudget(0)), 0);
  const serials = Array.from({ length: 3000 }, (_, index) => index + 1);
  const entries = serials.map((serial) =>
    Object.assign(new Entry(serial, 1, Infinity, 0), { serial, deliveries: 1 }),
  );
  for (const consumer of [2, 0, 1]) {
    for (const entry of entries) if (entry.serial % 3 === consumer) list.putBack(entry);
  }
  expect(entries.filter(({ waiting }) => waiting).length).toBeLessThan(200);

  const taken = [];
  list.extract(new Selection(100, 400, Infinity), taken);
  expect(taken.length).toBe(300);
  const left = serials.filter((serial) => serial <= 100 || serial > 400);
  const ahead = list.unread({ messages: 500, bytes: Infinity });
  expect(ahead.map(({ serial }) => serial)).toEqual(left.slice(0, 500));
  expect(left.map(() => list.shift().serial)).toEqual(left);
  expect([list.length, list.bytes, list.peek()]).toEqual([0, 0, undefined]);
});
