import { describe, expect, it, vi } from 'vitest';
import { MemoryBudget } from 'warrenmq';
import { Entry, UNSTORED } from '../../../plugins/queue-classic/backlog/entry.js';
import { MessageStore } from '../../../plugins/queue-classic/backlog/message-store.js';
import { PageSource } from '../../../plugins/queue-classic/backlog/page-source.js';
import { QueueMemory } from '../../../plugins/queue-classic/backlog/queue-memory.js';
import { Selection } from '../../../plugins/queue-classic/backlog/selection.js';
import { message } from '../storage-log/rig.js';

const COUNT = 30_000;
const sent = message('body');

/** A list of this many entries, on a ledger whose index is an array. */
function filled(afterEach = () => {}, listable = Infinity) {
  const ledger = {
    indexed: true,
    entries: [undefined],
    append: (_, __, deadline) => {
      const position = ledger.entries.length;
      ledger.entries.push({ position, bodySize: 4, deadline });
      return position;
    },
    entriesBetween: (first, last) => ledger.entries.slice(first, last + 1).filter(Boolean),
    listableUpTo: (first) => first + listable - 1,
  };
  const entryOf = ({ position, bodySize, deadline }) => new Entry(position, bodySize, deadline, 0);
  const memory = new QueueMemory(new MemoryBudget(1 << 30));
  const pages = new PageSource(ledger, entryOf, memory.pages, { error() {} });
  const store = new MessageStore(ledger, pages, memory);
  const list = store.newListOfArrivals();
  const entries = [];
  for (let serial = 1; serial <= COUNT; serial++) {
    const entry = Object.assign(new Entry(UNSTORED, 4, Infinity, 0), { serial, message: sent });
    store.push(list, entry, false);
    entries.push(entry);
    afterEach(serial, list, store);
  }
  return { ledger, pages, list, entries };
}

const nameOf = ({ serial, position }) => `${serial} at ${position}`;
const drained = (list) => Array.from({ length: list.length }, () => list.shift());

describe('the middle of a list', () => {
  it('is not in memory, and looking at it leaves it so', () => {
    const { pages, list, entries } = filled();
    const { unloaded } = pages;
    expect(unloaded).toBeGreaterThan(COUNT - 9000);
    const selection = Selection.of([10_000, 20_000]);
    list.select(selection);
    expect(selection.oldest().map(nameOf)).toEqual([entries[9999], entries[19_999]].map(nameOf));
    expect(pages.unloaded).toBe(unloaded);
    expect(drained(list).map(nameOf)).toEqual(entries.map(nameOf));
    expect(pages.unloaded).toBe(0);
  });

  it('does not take in a delivery that was evicted while it grew', () => {
    const { pages, list, entries } = filled((serial, list, store) => {
      if (serial % 7000 === 0) store.evict(list.shift());
    });
    expect(pages.unloaded).toBeGreaterThan(COUNT / 3);
    expect(drained(list).map(nameOf)).toEqual(entries.slice(4).map(nameOf));
  });

  it('is read ahead in the short listings that the storage asks for, a few at a time', () => {
    const { ledger, list, entries } = filled(undefined, 100);
    const taken = [];
    const listings = vi.spyOn(ledger, 'entriesBetween');
    while (listings.mock.calls.length === 0) taken.push(list.shift());
    listings.mockClear();
    list.unread({ messages: 4096, bytes: Infinity });
    expect(listings).toHaveBeenCalledTimes(2);
    expect([...taken, ...drained(list)].map(nameOf)).toEqual(entries.map(nameOf));
    expect(Math.max(...listings.mock.results.map(({ value }) => value.length))).toBe(100);
  });

  it('keeps its totals right if the storage has dropped a damaged entry', () => {
    const { ledger, list, entries } = filled();
    const [lost] = entries.splice(15_000, 1);
    ledger.entries[lost.position] = undefined;
    const positions = drained(list).map(({ position }) => position);
    expect(positions.filter((position) => position >= -1)).toEqual(
      entries.map(({ position }) => position),
    );
    expect([positions.length, list.length, list.bytes]).toEqual([COUNT, 0, 0]);
  });

  it('loses nothing while the storage cannot be read', () => {
    const { ledger, list, entries } = filled();
    const { entriesBetween } = ledger;
    const taken = [];
    ledger.entriesBetween = () => {
      throw new Error('input/output error');
    };
    expect(() => {
      for (;;) taken.push(list.shift());
    }).toThrow('input/output error');
    ledger.entriesBetween = entriesBetween;
    expect([...taken, ...drained(list)].map(nameOf)).toEqual(entries.map(nameOf));
  });
});
