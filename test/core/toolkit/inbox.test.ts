import { PassThrough } from 'node:stream';
import { setImmediate as nextTurn } from 'node:timers/promises';
import { beforeEach, expect, onTestFinished, test, vi } from 'vitest';
import { Deferred, giveWay, Inbox } from 'warrenmq';

// All inboxes take turns together, and one of the last test may still be waiting for its own.
beforeEach(giveWay);

/** An inbox whose frames are single characters. */
function open(handle = () => undefined) {
  const stream = new PassThrough();
  const frames = [];
  const seen = [];
  const inbox = new Inbox(stream, {
    push: (chunk) => frames.push(...chunk.toString()),
    read() {
      while (!inbox.paused && frames.length > 0) {
        seen.push(frames.shift());
        inbox.waitFor(handle(seen.at(-1)));
        inbox.pace();
      }
    },
    failed: (error) => seen.push(error.message),
    ended: () => seen.push('ended'),
  });
  return { stream, inbox, seen };
}

test('later frames and the end wait for the promise of a frame', async () => {
  const slow = new Deferred();
  const { stream, seen } = open((frame) => (frame === 'a' ? slow.promise : undefined));
  stream.end('abc');
  await expect.poll(() => seen).toEqual(['a']);
  expect(stream.isPaused()).toBe(true);
  slow.resolve();
  await expect.poll(() => seen).toEqual(['a', 'b', 'c', 'ended']);
});

test('reading goes on only when every pause has ended', async () => {
  const { stream, inbox, seen } = open();
  const [first, second] = [inbox.pause(), inbox.pause()];
  stream.write('a');
  first();
  first();
  await nextTurn();
  expect(seen).toEqual([]);
  second();
  await expect.poll(() => seen).toEqual(['a']);
});

test('a failure is reported once, and nothing is read after it', async () => {
  const { stream, seen } = open(() => Promise.reject(new Error('refused')));
  stream.end('ab');
  await expect.poll(() => stream.closed).toBe(true);
  await nextTurn();
  expect(seen).toEqual(['a', 'refused']);
});

test('a client whose frames take long lets others have a turn', async () => {
  const { stream, seen } = open((frame) => {
    if (frame !== 'a') return;
    setImmediate(() => seen.push('other'));
    for (const until = performance.now() + 10; performance.now() < until; );
  });
  stream.write('ab');
  await expect.poll(() => seen).toEqual(['a', 'other', 'b']);
});

test.each(['chunks', 'promises'])('its time runs on across %s', async (kind) => {
  const { stream, seen } = open((frame) => {
    if (frame === 'a') setImmediate(() => seen.push('other'));
    for (const until = performance.now() + 2; performance.now() < until; );
    return kind === 'promises' ? Promise.resolve() : undefined;
  });
  for (const chunk of kind === 'chunks' ? 'abcdef' : ['abcdef']) stream.write(chunk);
  await expect.poll(() => seen.length).toBe(7);
  expect(seen.indexOf('other')).toBeLessThan(4);
});

test('clients that all begin to send at once share the first turn too', async () => {
  // Each frame takes a quarter of a millisecond.
  let frames = 0;
  const clock = vi.spyOn(performance, 'now').mockImplementation(() => frames / 4);
  onTestFinished(() => clock.mockRestore());
  const clients = Array.from({ length: 60 }, () => open(() => void frames++));
  await nextTurn();
  const first = new Promise((resolve) => setImmediate(() => resolve(frames)));
  for (const { stream } of clients) stream.write('x'.repeat(40));
  expect(await first).toBeLessThanOrEqual(4 * 80);
  await expect.poll(() => frames).toBe(60 * 40);
});

test('a turn does not grow with the number of busy clients, and serves a quiet one', async () => {
  let frames = 0;
  const clock = vi.spyOn(performance, 'now').mockImplementation(() => frames / 4);
  onTestFinished(() => clock.mockRestore());
  const busy = Array.from({ length: 600 }, () => open(() => void frames++));
  const quiet = open();
  await nextTurn();
  for (const { stream } of busy) stream.write('x'.repeat(5000));
  quiet.stream.write('q');
  expect(quiet.seen).toEqual(['q']);
  for (let turn = 0, before = 0; turn < 30; turn++) {
    expect(frames - before).toBeLessThanOrEqual(4 * 32);
    before = frames;
    await nextTurn();
  }
  expect(busy.filter(({ seen }) => seen.length === 0)).toEqual([]);
  for (const { inbox } of busy) inbox.stop();
});
