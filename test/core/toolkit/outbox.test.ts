import { Duplex } from 'node:stream';
import { setImmediate as nextTurn } from 'node:timers/promises';
import { expect, test, vi } from 'vitest';
import { Outbox } from 'warrenmq';

/** An outbox whose client reads nothing until `read` is called. */
function stalled() {
  const chunks = [];
  let resume;
  let reading = false;
  const write = (chunk, _, done) => {
    chunks.push(chunk);
    if (reading) done();
    else resume = done;
  };
  const drained = vi.fn();
  const outbox = new Outbox(new Duplex({ read() {}, write }), { drained });
  const read = () => {
    reading = true;
    resume();
  };
  return { outbox, chunks, drained, read };
}

test('a trickle to a client that does not read holds little more memory than its bytes', async () => {
  const { outbox, chunks, drained, read } = stalled();
  const sent = [];
  while (!outbox.congested) {
    sent.push(Buffer.alloc(200, sent.length));
    outbox.write(sent.at(-1));
    await nextTurn();
  }
  read();
  const expected = Buffer.concat(sent);
  await expect.poll(() => Buffer.concat(chunks).equals(expected)).toBe(true);
  const held = [...new Set(chunks.map(({ buffer }) => buffer))];
  expect(held.reduce((sum, one) => sum + one.byteLength, 0)).toBeLessThan(1.5 * expected.length);
  expect(expected.length).toBeLessThan(2_000_000);
  await expect.poll(() => drained).toHaveBeenCalledOnce();
});

test('what waits behind a slow client is sent before the hang-up', async () => {
  const { outbox, chunks, read } = stalled();
  for (const text of ['a', 'b', 'c']) {
    outbox.write(Buffer.from(text));
    await nextTurn();
  }
  outbox.end();
  read();
  await expect.poll(() => Buffer.concat(chunks).toString()).toBe('abc');
});
