import fc from 'fast-check';
import { expect, test } from 'vitest';
import { drain, publish } from '../../support/broker.js';
import { fuzzing } from '../../support/fuzz.js';
import { declare, into, ready } from './queues.js';
import { setUpWatched } from './watched-storage.js';

const HOUR = 3_600_000;

/** What a queue with retries and order by key should hold, kept the slow and obvious way. */
class Model {
  ready = [];
  held = [];
  dead = [];
  hour = 0;
  published = 0;

  constructor(readonly maxLength) {}

  add(message) {
    this.ready.push(message);
    this.ready.sort((a, b) => a.body - b.body);
    while (this.ready.length > this.maxLength) this.dead.push(this.ready.shift());
  }

  next() {
    const taken = new Set(this.held.map(({ key }) => key));
    const at = this.ready.findIndex(({ key, notBefore }) => {
      const free = (key === undefined || !taken.has(key)) && notBefore <= this.hour;
      taken.add(key);
      return free;
    });
    return at < 0 ? undefined : this.ready.splice(at, 1)[0];
  }

  expire() {
    this.dead.push(...this.ready.filter(({ deadline }) => deadline <= this.hour));
    this.ready = this.ready.filter(({ deadline }) => deadline > this.hour);
  }
}

const actions = {
  async publish({ ch, model }, { keys, hours, persistent }) {
    for (const key of keys) {
      const body = String(model.published++);
      const expiration = hours && hours * HOUR;
      await publish(ch, '', 'q', body, { headers: { key }, persistent, expiration });
      model.add({ body, key, deadline: model.hour + (hours ?? Infinity), notBefore: 0 });
    }
  },
  async get({ ch, model }) {
    const delivery = await ch.get('q');
    const expected = model.next();
    expect(delivery.content?.toString()).toBe(expected?.body);
    if (expected) model.held.push({ ...expected, delivery });
  },
  async settle({ ch, model, delay }, { pick, outcome }) {
    const [message] = model.held.splice(pick % model.held.length, 1);
    if (!message) return;
    if (outcome === 'ack') ch.ack(message.delivery);
    else ch.reject(message.delivery, outcome === 'requeue');
    if (outcome === 'reject') model.dead.push(message);
    if (outcome === 'requeue') model.add({ ...message, notBefore: model.hour + delay });
  },
  async wait({ broker, model }) {
    await broker.clock.advance(HOUR + 1);
    model.hour++;
  },
  /** Another header and back, which has every message sorted anew. */
  async regroup({ broker }) {
    await broker.command('clear_policy', 'order');
    await broker.command('set_policy', 'order', '^q$', '{"group-header": "key"}');
  },
  async purge({ ch, model }) {
    expect((await ch.purgeQueue('q')).messageCount).toBe(model.ready.splice(0).length);
  },
};

const weights = { publish: 5, get: 9, settle: 7, wait: 2, regroup: 1, purge: 1 };
const step = fc.record({
  action: fc.oneof(
    ...Object.entries(weights).map(([name, weight]) => ({ arbitrary: fc.constant(name), weight })),
  ),
  pick: fc.nat(),
  keys: fc.array(fc.constantFrom('a', 'a', 'b', 7, undefined), { minLength: 1, maxLength: 6 }),
  hours: fc.constantFrom(undefined, undefined, 1, 3),
  persistent: fc.boolean(),
  outcome: fc.constantFrom('ack', 'reject', 'requeue'),
});

test.each([0, 1e9])(
  'with %d bytes a queue ordered by key does what its model does',
  async (bytes) => {
    const { broker, ch, log } = await setUpWatched({ memoryBudget: bytes });
    await declare(ch, 'grave');
    await broker.command('set_policy', 'order', '^q$', '{"group-header": "key"}');
    const run = async ([maxLength, delay], steps) => {
      const model = new Model(maxLength);
      const args = { 'x-max-length': maxLength, 'x-retry-delay': delay * HOUR };
      await declare(ch, 'q', { ...into('grave'), ...args });
      for (const details of steps) {
        await actions[details.action]({ broker, ch, model, delay }, details);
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
    const property = fc.asyncProperty(fc.constantFrom([8, 0], [1000, 2]), steps, run);
    await fc.assert(property, { ...fuzzing.runs(12), endOnFailure: true });
  },
);
