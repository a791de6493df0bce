import fc from 'fast-check';
import { expect, test } from 'vitest';
import { scratchDirectory } from '../../support/broker.js';
import { fuzzing } from '../../support/fuzz.js';
import { lasting, logIn, startMqtt } from './client.js';

// Random moves, against what the specification says that each client must receive.

const MATCHES = {
  a: ['a'],
  '+': ['a', 'a.b'],
  'a/#': ['a', 'a/b'],
  '+/b': ['a/b', '/b'],
  '#': ['a', 'a.b', 'a/b', '/b'],
  '$s/+': ['$s/b'],
};
const filter = fc.constantFrom(...Object.keys(MATCHES));
const topic = fc.constantFrom(...new Set(Object.values(MATCHES).flat()));
const [qos, flag] = [fc.nat(2), fc.boolean()];
const move = (kind, fields) =>
  fc.record({ kind: fc.constant(kind), who: fc.constantFrom('x', 'y'), ...fields });
const moves = fc.oneof(
  { weight: 6, arbitrary: move('publish', { topic, qos, retain: flag, empty: flag }) },
  { weight: 5, arbitrary: move('subscribe', { filter, qos, nl: flag, rap: flag, rh: fc.nat(2) }) },
  { weight: 2, arbitrary: move('unsubscribe', { filter }) },
  { weight: 2, arbitrary: move('leave') },
  { weight: 2, arbitrary: move('connect', { clean: flag, lasts: flag }) },
  { weight: 1, arbitrary: move('restart') },
);

const line = ({ topic, text, qos, retain }, ids) =>
  `${topic} ${text} ${qos} ${retain} ${ids.sort()}`;

class Model {
  sessions = new Map();
  retained = new Map();
  count = 0;
  data = scratchDirectory();

  async restart() {
    for (const who of this.sessions.keys()) await this.leave({ who });
    await this.broker?.close();
    this.broker = await startMqtt({}, { data: this.data });
  }

  async leave({ who }) {
    const session = this.sessions.get(who);
    if (!session?.client) return;
    expect(await session.client.leftOver()).toEqual([]);
    await session.client.disconnect();
    session.client = undefined;
    if (!session.lasts) this.sessions.delete(who);
  }

  async connect({ who, clean = false, lasts = true }) {
    await this.leave({ who });
    if (clean) this.sessions.delete(who);
    const client = await logIn(this.broker, {
      ...(lasts ? lasting(who) : { clientId: who }),
      clean,
    });
    expect(client.connack.sessionPresent).toBe(this.sessions.has(who));
    const earlier = this.sessions.get(who) ?? { subscriptions: new Map(), due: [] };
    this.sessions.set(who, { ...earlier, client, lasts });
    await this.check();
  }

  async online(who) {
    if (!this.sessions.get(who)?.client) await this.connect({ who });
    return this.sessions.get(who);
  }

  async subscribe({ who, filter, qos, nl, rap, rh }) {
    const { client, subscriptions, due } = await this.online(who);
    const id = ++this.count;
    const replays = rh === 0 || (rh === 1 && !subscriptions.has(filter));
    expect(await client.subscribe(filter, { qos, nl, rap, rh, id })).toBe(qos);
    subscriptions.set(filter, { filter, qos, nl, rap, id });
    for (const kept of replays ? MATCHES[filter].map((one) => this.retained.get(one)) : []) {
      if (kept) due.push(line({ ...kept, qos: Math.min(qos, kept.qos) }, [id]));
    }
  }

  async unsubscribe({ who, filter }) {
    const { client, subscriptions } = await this.online(who);
    expect(await client.unsubscribe(filter)).toBe(subscriptions.delete(filter) ? 0 : 0x11);
  }

  async publish({ who, topic, qos, retain, empty }) {
    const message = { topic, qos, retain, text: retain && empty ? '' : `m${++this.count}` };
    await (await this.online(who)).client.publish(topic, message.text, { qos, retain });
    if (retain) this.retained.set(topic, message.text ? message : undefined);
    for (const [name, { subscriptions, due }] of this.sessions) {
      const matching = [...subscriptions.values()].filter(
        ({ filter, nl }) => MATCHES[filter].includes(topic) && !(nl && name === who),
      );
      if (matching.length === 0) continue;
      const terms = {
        qos: Math.min(qos, Math.max(...matching.map((one) => one.qos))),
        retain: retain && matching.some(({ rap }) => rap),
      };
      due.push(
        line(
          { ...message, ...terms },
          matching.map(({ id }) => id),
        ),
      );
    }
  }

  async check() {
    for (const { client, due } of this.sessions.values()) {
      if (!client) continue;
      const got = [];
      while (got.length < due.length) {
        const packet = await client.receive();
        got.push(line(packet, [packet.properties.subscriptionIdentifier].flat()));
      }
      expect(got.sort()).toEqual(due.splice(0).sort());
    }
  }
}

test('each client receives what its subscriptions call for, and nothing else', async () => {
  const property = fc.asyncProperty(
    fc.array(moves, { maxLength: 40, size: 'max' }),
    async (moves) => {
      const model = new Model();
      await model.restart();
      for (const move of moves) {
        // What waits at QoS 0 is not promised to outlast a restart.
        if (move.kind === 'restart') for (const who of 'xy') await model.online(who);
        await model[move.kind](move);
        await model.check();
      }
      for (const who of 'xy') await model.leave({ who });
      await model.broker.close();
    },
  );
  await fc.assert(property, fuzzing.runs(10));
});
