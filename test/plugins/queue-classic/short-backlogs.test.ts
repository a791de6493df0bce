// Many lists that share one node's memory, each with too few entries to have a middle.
import fc from 'fast-check';
import { expect, test } from 'vitest';
import { MemoryBudget } from 'warrenmq';
import { BackgroundReader } from '../../../plugins/queue-classic/backlog/background-reader.js';
import { Entry, UNSTORED } from '../../../plugins/queue-classic/backlog/entry.js';
import { ExpirySweep } from '../../../plugins/queue-classic/backlog/expiry-sweep.js';
import { MessageStore } from '../../../plugins/queue-classic/backlog/message-store.js';
import { PageSource } from '../../../plugins/queue-classic/backlog/page-source.js';
import { QueueMemory } from '../../../plugins/queue-classic/backlog/queue-memory.js';
import { Selection } from '../../../plugins/queue-classic/backlog/selection.js';
import { fuzzing } from '../../support/fuzz.js';
import { message } from '../storage-log/rig.js';

const LIMIT = 64 * 1024;
const sent = message('body');
const entryOf = ({ position, bodySize, deadline }) => new Entry(position, bodySize, deadline, 0);

/** A queue's list, on a ledger whose index is an array. The ledgers of a node share positions. */
class Queue {
  stored = [];
  listings = 0;
  listed = 0;
  serial = 0;

  constructor(node) {
    const ledger = {
      indexed: true,
      append: (_, __, deadline) => {
        this.stored.push({ position: node.next, bodySize: 4, deadline });
        return node.next++;
      },
      entriesBetween: (first, last, limit) => {
        const isWithin = ({ position }) => position >= first && position <= last;
        const found = this.stored.filter(isWithin).slice(0, limit);
        this.listings++;
        this.listed += found.length;
        return found;
      },
      listableUpTo: (first) => first + node.listable,
      readUpTo: async (positions) => positions.slice(0, node.readable).map(() => sent),
    };
    this.pages = new PageSource(ledger, entryOf, node.memory.pages, { error() {} });
    this.store = new MessageStore(ledger, this.pages, node.memory);
    this.list = this.store.newListOfArrivals();
  }

  /** The entries that take memory, as objects or in pages. */
  get inMemory() {
    return this.list.length - this.pages.unloaded;
  }

  get objects() {
    return [...this.list.objects()].length;
  }

  push(deadline = Infinity) {
    const entry = new Entry(UNSTORED, 4, deadline, 0);
    this.store.push(
      this.list,
      Object.assign(entry, { serial: ++this.serial, message: sent }),
      false,
    );
    return entry;
  }

  sweep(now) {
    const sweep = new ExpirySweep(now);
    this.list.sweep(sweep);
    return sweep;
  }
}

function setUp(count, messages, { deadlineOf = () => Infinity, ...options } = {}) {
  const memory = new QueueMemory(new MemoryBudget(LIMIT));
  const node = { memory, next: 0, listable: Infinity, readable: Infinity, ...options };
  const queues = Array.from({ length: count }, () => new Queue(node));
  for (let at = 0; at < messages; at++) for (const queue of queues) queue.push(deadlineOf(at));
  const total = (key) => queues.reduce((sum, queue) => sum + queue[key], 0);
  return { memory, queues, total };
}

test('the backlogs of a wide fan-out keep only their bounds, also while all are taken in turn', () => {
  const { memory, queues, total } = setUp(200, 500);
  expect(total('inMemory')).toBeLessThan(200 * 4);
  for (let serial = 1; serial <= 500; serial++) {
    expect(new Set(queues.map(({ list }) => list.shift().serial))).toEqual(new Set([serial]));
    expect(total('inMemory')).toBeLessThan(200 * 20);
  }
  expect(total('listed')).toBeLessThan(200 * 500 * 5);
  expect([memory.pages.used, memory.node.used]).toEqual([0, 0]);
});

test('a list that is taken alone loads each entry once, however many others wait', () => {
  const [queue] = setUp(100, 1000).queues;
  while (queue.list.length > 0) queue.list.shift();
  expect(queue.listed).toBeLessThanOrEqual(1000);
  expect(queue.listings).toBeLessThanOrEqual(4);
});

test('a read of a list that was unloaded gets a whole window with one listing', () => {
  const [queue] = setUp(100, 500).queues;
  while (queue.inMemory > 0) queue.list.shift();
  expect(queue.list.unread({ messages: 64, bytes: Infinity })).toHaveLength(64);
  expect([queue.listings, queue.listed]).toEqual([1, 64]);
});

test('entries that expire in their order are not loaded to find that out', () => {
  const { queues, total } = setUp(100, 500, { deadlineOf: (at) => at });
  for (let now = 0; now < 50; now++) {
    for (const queue of queues) {
      expect(queue.list.shift().deadline).toBe(now);
      queue.list.peek();
      expect(queue.sweep(now)).toMatchObject({ expired: [], earliest: now + 1 });
    }
  }
  expect(total('listed')).toBeLessThan(100 * 50 * 6);
});

test.each([Infinity, 4])(
  'lists that all read at once unpack few entries (%d in a read)',
  async (readable) => {
    const { queues, total } = setUp(1500, 80, { readable });
    const reads = queues.map(({ store, list }) => store.readAhead.read(list));
    expect(total('objects')).toBeLessThan(35_000);
    await Promise.all(reads);
    expect(total('objects')).toBeLessThan(1500 * 5);
    expect(total('inMemory')).toBeLessThan(1500 * 5);
  },
);

test('whatever is unloaded and when, each list gives back its own entries in order', async () => {
  const step = fc.record({
    index: fc.nat(3),
    kind: fc.constantFrom('push', 'push', 'shift', 'evict', 'read', 'sweep', 'extract', 'skip'),
    count: fc.integer({ min: 1, max: 300 }),
    deadline: fc.oneof(fc.constant(Infinity), fc.nat(300)),
  });
  const options = fc.record({
    listable: fc.constantFrom(50, Infinity),
    readable: fc.constantFrom(3, Infinity),
  });
  const nameOf = ({ serial, position, deadline }) => `${serial} at ${position} until ${deadline}`;
  const steps = fc.array(step, { size: 'medium' });
  const property = fc.asyncProperty(steps, options, async (steps, options) => {
    const { memory, queues } = setUp(4, 0, options);
    const models = queues.map(() => []);
    const shift = (index, count) => {
      const expected = models[index].splice(0, count);
      const taken = expected.map(() => queues[index].list.shift());
      expect(taken.map(nameOf)).toEqual(expected.map(nameOf));
      return taken;
    };
    for (const { index, kind, count, deadline } of steps) {
      const [queue, model] = [queues[index], models[index]];
      const { list, store } = queue;
      const expectTaken = (taken, test) => {
        expect(taken.map(nameOf).sort()).toEqual(model.filter(test).map(nameOf).sort());
        models[index] = model.filter((entry) => !test(entry));
      };
      if (kind === 'push') for (let at = 0; at < count; at++) model.push(queue.push(deadline + at));
      else if (kind === 'shift') shift(index, count);
      else if (kind === 'evict') for (const entry of shift(index, 2)) store.evict(entry);
      else if (kind === 'read') await store.readAhead.read(list);
      else if (kind === 'sweep')
        expectTaken(queue.sweep(count).expired, (one) => one.deadline <= count);
      else if (kind === 'extract') {
        const taken = [];
        list.extract(Selection.of([count]), taken);
        expectTaken(taken, ({ serial }) => serial === count);
      } else {
        // An entry of another priority is in the ledger, but not in this list.
        store.evict(Object.assign(entryOf({ position: UNSTORED }), { serial: ++queue.serial }));
      }
      expect([list.length, list.bytes]).toEqual([models[index].length, models[index].length * 4]);
    }
    for (const index of queues.keys()) shift(index, Infinity);
    expect([memory.pages.used, memory.node.used]).toEqual([0, 0]);
    expect(queues.map(({ pages }) => pages.unloaded)).toEqual([0, 0, 0, 0]);
  });
  await fc.assert(property, fuzzing.runs(100));
});

test('consumers of more lists than may read at once wait without pages, and each gets its turn', async () => {
  const { memory, queues } = setUp(2500, 10);
  const services = { log: { error: expect.unreachable } };
  const reads = queues.map(({ store, list }) => {
    list.peek();
    return new Promise((resolve) =>
      new BackgroundReader({}, store, services, resolve).request(list),
    );
  });
  expect(memory.readers).toBe(2048);
  expect(queues.at(-1).inMemory).toBe(1);
  await Promise.all(reads);
  expect([memory.readers, memory.nextReads.length]).toEqual([0, 0]);
});
