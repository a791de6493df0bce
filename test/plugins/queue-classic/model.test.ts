import fc from 'fast-check';
import { expect, test } from 'vitest';
import { put } from '../../support/broker.js';
import { commonActions, compare, HOUR, Model, runsOf } from './model.js';
import { setUpWatched } from './watched-storage.js';

const actions = {
  ...commonActions,
  async publish({ ch, model }, { pick, priority, hours, persistent }) {
    const bodies = Array.from({ length: 1 + (pick % 12) }, () => String(model.published++));
    await put(ch, 'q', bodies, { priority, persistent, expiration: hours && hours * HOUR });
    const deadline = model.hour + (hours ?? Infinity);
    for (const body of bodies) model.add({ body, priority, deadline, redelivered: false });
  },
  async get({ ch, model }) {
    const delivery = await ch.get('q');
    const expected = model.ready.shift();
    expect(delivery.content?.toString()).toBe(expected?.body);
    expect(delivery.fields?.redelivered).toBe(expected?.redelivered);
    if (expected) model.held.push({ ...expected, delivery, redelivered: true });
  },
};

const runs = runsOf(
  { publish: 5, get: 8, settle: 6, wait: 2, purge: 1 },
  { priority: fc.nat(2), hours: fc.constantFrom(undefined, 1, 2, 3) },
);

// The budgets put every message in the storage, some, and none.
test.each([0, 70_000, 1e9])('with %d bytes a queue does what its model does', async (budget) => {
  await compare(await setUpWatched({ memoryBudget: budget }), {
    actions,
    runs,
    settings: fc.constantFrom(10, 1000),
    start: (maxLength) => ({ model: new Model(maxLength), args: { 'x-max-priority': 2 } }),
  });
});
