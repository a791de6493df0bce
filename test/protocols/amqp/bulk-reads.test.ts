import { expect, test } from 'vitest';
import { BulkReads } from '../../../protocols/amqp/bulk-reads.js';

const KIB = 1024;
/** A socket whose n-th read brings `sizes[n]` bytes of the value n + 1. */
function socket(...sizes) {
  let reads = 0;
  return {
    into([buffer]) {
      const size = sizes[reads++] ?? 0;
      buffer.fill(reads, 0, size);
      return size;
    },
  };
}

test('a later read changes no earlier piece, and no piece keeps over twice its size', () => {
  const sizes = [5 * KIB, 256 * KIB, 128 * KIB, 129 * KIB, 20 * KIB];
  const reads = new BulkReads(socket(...sizes), { used: 0, limit: 100 });
  const pieces = sizes.map(() => {
    const piece = reads.next();
    reads.release();
    return piece;
  });
  expect(reads.next()).toBeUndefined();
  for (const [at, piece] of pieces.entries()) {
    expect(piece.equals(Buffer.alloc(sizes[at], at + 1))).toBe(true);
    expect(piece.buffer.byteLength).toBeLessThanOrEqual(2 * sizes[at]);
  }
});

test('nothing is read while a client has unread frames of a piece, or memory is half used', () => {
  const memory = { used: 0, limit: 100 };
  const [first, second] = [1, 2].map(() => new BulkReads(socket(KIB), memory));
  expect(first.next()).toHaveLength(KIB);
  second.release();
  expect(second.next()).toBeUndefined();
  first.release();
  memory.used = 51;
  expect(second.next()).toBeUndefined();
  memory.used = 50;
  expect(second.next()).toHaveLength(KIB);
  second.release();
});
