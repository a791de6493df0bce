import fc from 'fast-check';
import { expect, test } from 'vitest';
import { publish } from '../../support/broker.js';
import { commonActions, compare, HOUR, Model, runsOf } from './model.js';
import { setUpWatched } from './watched-storage.js';

/** A queue with retries and order by key. */
class GroupedModel extends Model {
  /** The oldest message that is free to go or, if it is free, the one that is `wanted`. */
  next(wanted) {
    const taken = new Set(this.held.map(({ key }) => key));
    const at = this.ready.findIndex(({ body, key, notBefore }) => {
      const free = (key === undefined || !taken.has(key)) && notBefore <= this.hour;
      taken.add(key);
      return free && (wanted ?? body) === body;
    });
    return at < 0 ? undefined : this.ready.splice(at, 1)[0];
  }
}

const actions = {
  ...commonActions,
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
    // A message that comes back may pass those of other keys, while they are being sorted anew.
    const passes = model.regrouped && delivery.fields?.redelivered;
    const expected = model.next(passes ? delivery.content.toString() : undefined);
    expect(delivery.content?.toString()).toBe(expected?.body);
    if (expected) model.held.push({ ...expected, delivery });
  },
  /** Another header and back, which has every message sorted anew. */
  async regroup({ broker, model }) {
    model.regrouped = true;
    await broker.command('clear_policy', 'order');
    await broker.command('set_policy', 'order', '^q$', '{"group-header": "key"}');
  },
};

const runs = runsOf(
  { publish: 5, get: 9, settle: 7, wait: 2, regroup: 1, purge: 1 },
  {
    keys: fc.array(fc.constantFrom('a', 'a', 'b', 7, undefined), { minLength: 1, maxLength: 6 }),
    hours: fc.constantFrom(undefined, undefined, 1, 3),
  },
);

test.each([0, 1e9])(
  'with %d bytes a queue ordered by key does what its model does',
  async (bytes) => {
    const rig = await setUpWatched({ memoryBudget: bytes });
    await rig.broker.command('set_policy', 'order', '^q$', '{"group-header": "key"}');
    await compare(rig, {
      actions,
      runs,
      settings: fc.constantFrom([8, 0], [1000, 2]),
      start: ([maxLength, delay]) => ({
        model: new GroupedModel(maxLength, delay),
        args: { 'x-retry-delay': delay * HOUR },
      }),
    });
  },
);
