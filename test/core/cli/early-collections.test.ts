import { expect, test, vi } from 'vitest';
import { EarlyCollections } from '../../../core/cli/v8/early-collections.js';

const MIB = 1024 * 1024;

/** How many collections these sizes of all buffers cause, in MiB and in this order. */
function collectionsFor(sizes, { used = 80, heap = 16 } = {}) {
  const collect = vi.fn();
  const now = vi.spyOn(performance, 'now').mockReturnValue(1000);
  const early = new EarlyCollections(collect);
  const budget = { used: used * MIB, limit: 96 * MIB };
  for (const size of sizes) early.consider(size * MIB, heap * MIB, budget);
  now.mockRestore();
  return collect.mock.calls.length;
}

test('buffers that grow well beyond a budget in use are collected, each time', () => {
  expect(collectionsFor([90, 120])).toBe(0);
  expect(collectionsFor([90, 120, 150, 90, 150])).toBe(2);
});

test('buffers that stay are not collected again', () => {
  expect(collectionsFor([90, 300, 300, 310])).toBe(1);
});

test('nothing is collected early while the budget has room, or the heap is large', () => {
  expect(collectionsFor([90, 300], { used: 20 })).toBe(0);
  expect(collectionsFor([90, 300], { heap: 200 })).toBe(0);
});
