import fc from 'fast-check';
import { expect, test } from 'vitest';
import { drain, put } from '../../support/broker.js';
import { fuzzing } from '../../support/fuzz.js';
import { declare, into, ready } from './queues.js';
import { setUpWatched } from './watched-storage.js';

const HOUR = 3_600_000;

/** What a queue should hold, kept the slow and obvious way. */
class Model {
  ready = [];
  held = [];
  dead = [];
  hour = 0;
  published = 0;

  constructor(readonly maxLength) {}

  add(message) {
    this.ready.push(message);
    this.ready.sort((a, b) => b.priority - a.priority || a.body - b.body);
    while (this.ready.length > this.maxLength) this.dead.push(this.ready.shift());
  }

  expire() {
    this.dead.push(...this.ready.filter(({ deadline }) => deadline <= this.hour));
    this.ready = this.ready.filter(({ deadline }) => deadline > this.hour);
  }
}

const actions = {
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
  async settle({ ch, model }, { pick, outcome }) {
    const [message] = model.held.splice(pick % model.held.length, 1);
    if (!message) return;
    if (outcome === 'ack') ch.ack(message.delivery);
    else ch.reject(message.delivery, outcome === 'requeue');
    if (outcome === 'reject') model.dead.push(message);
    if (outcome === 'requeue') model.add(message);
  },
  async wait({ broker, model }) {
    await broker.clock.advance(HOUR);
    model.hour++;
  },
  async purge({ ch, model }) {
    expect((await ch.purgeQueue('q')).messageCount).toBe(model.ready.splice(0).length);
  },
};

const weights = { publish: 5, get: 8, settle: 6, wait: 2, purge: 1 };
const step = fc.record({
  action: fc.oneof(
    ...Object.entries(weights).map(([name, weight]) => ({ arbitrary: fc.constant(name), weight })),
  ),
  pick: fc.nat(),
  priority: fc.nat(2),
  hours: fc.constantFrom(undefined, 1, 2, 3),
  persistent: fc.boolean(),
  outcome: fc.constantFrom('ack', 'reject', 'requeue'),
});

// The budgets put every message in the storage, some, and none.
test.each([0, 70_000, 1e9])('with %d bytes a queue does what its model does', async (budget) => {
  const { broker, ch, log } = await setUpWatched({ memoryBudget: budget });
  await declare(ch, 'grave');
  const run = async (maxLength, steps) => {
    const model = new Model(maxLength);
    await declare(ch, 'q', { ...into('grave'), 'x-max-priority': 2, 'x-max-length': maxLength });
    for (const details of steps) {
      await actions[details.action]({ broker, ch, model }, details);
      model.expire();
      expect(await ready(ch, 'q')).toBe(model.ready.length);
    }
    await ch.deleteQueue('q');
    ch.ackAll();
    await expect.poll(() => ready(ch, 'grave')).toBe(model.dead.length);
    expect((await drain(ch, 'grave')).sort()).toEqual(model.dead.map(({ body }) => body).sort());
    expect(log.positions.size).toBe(0);
  };
  const steps = fc.array(step, { minLength: 20, maxLength: 80, size: 'max' });
  const property = fc.asyncProperty(fc.constantFrom(10, 1000), steps, run);
  await fc.assert(property, { ...fuzzing.runs(12), endOnFailure: true });
});
