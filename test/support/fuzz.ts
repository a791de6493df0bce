import { setImmediate as nextTurn } from 'node:timers/promises';
import fc from 'fast-check';
import { expect, vi } from 'vitest';
import { scratchDirectory, startBroker } from './broker.js';

const { FUZZ_SCALE = 1, FUZZ_SEED = 1 } = process.env;

/** Fuzzers are brief and seeded. FUZZ_SCALE multiplies the cases of each. */
export const fuzzing = {
  /** The parameters for fast-check. */
  runs: (brief) => ({ numRuns: Math.ceil(brief * Number(FUZZ_SCALE)), seed: Number(FUZZ_SEED) }),
};

/** A broker on disk, its default vhost, and the errors that it logs. */
export async function watchedBroker(plugins) {
  const setup = vi.fn();
  const use = [{ name: 'onlooker', setup }];
  const broker = await startBroker({ plugins, use, data: scratchDirectory() });
  const [ctx] = setup.mock.lastCall;
  const errors = [];
  // Every plugin's logger inherits from the broker's.
  Object.getPrototypeOf(ctx.log).error = (...what) => errors.push(what);
  ctx.log.error('probe');
  expect(errors.splice(0)).toEqual([['probe']]);
  return { broker, vhost: ctx.vhosts.get('/'), errors };
}

/** What up to three clients do. Without a pause, the broker gets their frames all at once. */
export const scripts = (frames) =>
  fc.array(
    fc.record({
      who: fc.nat(2),
      what: fc.oneof({ arbitrary: frames, weight: 12 }, fc.constantFrom('drop', 'reset', 'wait')),
      pause: fc.constantFrom(0, 0, 1, 5, 30),
    }),
    { maxLength: 60, size: 'max' },
  );

/** Plays a script, and returns its clients once the broker has hung up on them all. */
export async function play(broker, script, { open, send, bystanders = 0 }) {
  const clients = [];
  const current = [];
  for (const { who, what, pause } of script) {
    if (!current[who]?.socket.writable) {
      current[who] = open(clients.length);
      clients.push(current[who]);
    }
    const client = current[who];
    if (what === 'drop') client.socket.end();
    else if (what === 'reset') client.socket.destroy();
    else if (what === 'wait') await broker.clock.advance(3000);
    else send(client, what);
    for (let turn = 0; turn < pause; turn++) await nextTurn();
  }
  for (const { socket } of clients) socket.end();
  await expect.poll(() => clients.every(({ socket }) => socket.closed)).toBe(true);
  await expect.poll(() => broker.footprint().connections).toBe(bystanders);
  return clients;
}
