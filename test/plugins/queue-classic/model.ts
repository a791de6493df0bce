import fc from 'fast-check';
import { expect } from 'vitest';
import { drain } from '../../support/broker.js';
import { fuzzing } from '../../support/fuzz.js';
import { declare, into, ready } from './queues.js';

export const HOUR = 3_600_000;

/** What a queue should hold, kept the slow and obvious way. Bodies count up from 0. */
export class Model {
  ready = [];
  held = [];
  dead = [];
  hour = 0;
  published = 0;

  /** `delay` is the hours before a retry. */
  constructor(
    readonly maxLength,
    readonly delay = 0,
  ) {}

  add(message) {
    this.ready.push({ priority: 0, ...message });
    this.ready.sort((a, b) => b.priority - a.priority || a.body - b.body);
    while (this.ready.length > this.maxLength) this.dead.push(this.ready.shift());
  }

  expire() {
    this.dead.push(...this.ready.filter(({ deadline }) => deadline <= this.hour));
    this.ready = this.ready.filter(({ deadline }) => deadline > this.hour);
  }
}

/** Each does one thing to both the queue `q` and its model. */
export const commonActions = {
  async settle({ ch, model }, { pick, outcome }) {
    const [message] = model.held.splice(pick % model.held.length, 1);
    if (!message) return;
    if (outcome === 'ack') ch.ack(message.delivery);
    else ch.reject(message.delivery, outcome === 'requeue');
    if (outcome === 'reject') model.dead.push(message);
    if (outcome === 'requeue') model.add({ ...message, notBefore: model.hour + model.delay });
  },
  async wait({ broker, model }) {
    await broker.clock.advance(HOUR + 1);
    model.hour++;
  },
  async purge({ ch, model }) {
    expect((await ch.purgeQueue('q')).messageCount).toBe(model.ready.splice(0).length);
  },
};

/** Runs of steps. Each names an action, chosen by weight, and has these details for it. */
export function runsOf(weights, details) {
  const step = fc.record({
    action: fc.oneof(
      ...Object.entries(weights).map(([name, weight]) => ({
        arbitrary: fc.constant(name),
        weight,
      })),
    ),
    pick: fc.nat(),
    ...details,
    persistent: fc.boolean(),
    outcome: fc.constantFrom('ack', 'reject', 'requeue'),
  });
  return fc.array(step, { minLength: 20, maxLength: 80, size: 'max' });
}

/** Plays each run on a new queue. `start` makes its model and its arguments from the settings. */
export async function compare({ broker, ch, log }, { actions, settings, runs, start }) {
  await declare(ch, 'grave');
  const play = async (chosen, steps) => {
    const { model, args } = start(chosen);
    await declare(ch, 'q', { ...into('grave'), 'x-max-length': model.maxLength, ...args });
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
  const property = fc.asyncProperty(settings, runs, play);
  await fc.assert(property, { ...fuzzing.runs(12), endOnFailure: true });
}
