import { Duplex } from 'node:stream';
import { setImmediate as nextTurn } from 'node:timers/promises';
import { expect, onTestFinished, test, vi } from 'vitest';
import { MemoryBudget, Outbox } from 'warrenmq';

/** An outbox whose client reads nothing until `read` is called. */
function stalled(memory) {
  const chunks = [];
  let resume;
  let reading = false;
  const write = (chunk, _, done) => {
    chunks.push(chunk);
    if (reading) done();
    else resume = done;
  };
  const drained = vi.fn();
  const stream = new Duplex({ read() {}, write });
  onTestFinished(() => void stream.destroy());
  const outbox = new Outbox(stream, { drained }, memory);
  const read = () => {
    reading = true;
    resume();
  };
  return { stream, outbox, chunks, drained, read };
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

test('a thousand clients that do not read hold little each, until they close', async () => {
  const memory = new MemoryBudget(Infinity);
  const clients = Array.from({ length: 1000 }, () => stalled(memory));
  const bytes = Buffer.alloc(1000);
  let written = 0;
  for (const { outbox } of clients) {
    for (; !outbox.congested; written += bytes.length) outbox.write(bytes);
  }
  expect(memory.used).toBeGreaterThan(written);
  expect(memory.used).toBeLessThan(64_000_000);
  for (const { stream } of clients) stream.destroy();
  await expect.poll(() => memory.used).toBe(0);
});

test('one large delivery does not back an outbox up, but replies behind it do', async () => {
  const { outbox, read } = stalled(new MemoryBudget(0));
  outbox.write(Buffer.alloc(10_000_000));
  expect([outbox.congested, outbox.backedUp]).toEqual([true, false]);
  outbox.write(Buffer.alloc(100_000));
  expect(outbox.backedUp).toBe(true);
  read();
  await expect.poll(() => outbox.backedUp).toBe(false);
});
