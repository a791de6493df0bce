import { giveWay, type Message } from 'warrenmq';
import { timeOf } from '../chunk.js';
import type { Holder } from '../log/holder.js';
import { MAX_OPENING_MS, RecordIterator } from './record-iterator.js';

const READ_BYTES = 256 * 1024;

export interface StoredMessage {
  readonly offset: number;
  /** The offset of the next message. */
  readonly following: number;
  /** When its chunk was written. */
  readonly time: number;
  readonly message: Message;
}

/** The messages from an offset to the stream's end. */
export async function* browse(holder: Holder, from: number): AsyncGenerator<StoredMessage> {
  for (let offset = from, end = Infinity; offset < end; ) {
    const read = await holder.call('read', { offset, maxBytes: READ_BYTES });
    let openingMs = 0;
    for (const chunk of read.chunks) {
      const records = new RecordIterator(chunk, from);
      while (records.next()) {
        if (records.needsThread) await records.useThread();
        else if (!records.paused) {
          const { offset, following } = records;
          const message = records.message(holder.queue.name)!;
          yield { offset, following, time: timeOf(chunk), message };
        }
        openingMs += records.openingMs;
        if (openingMs < MAX_OPENING_MS) continue;
        await giveWay();
        openingMs = 0;
      }
    }
    ({ next: offset, end } = read);
    await giveWay();
  }
}

/** The messages at these offsets. One that retention has dropped is `undefined`. */
export async function messagesAt(
  holder: Holder,
  offsets: readonly number[],
): Promise<(Message | undefined)[]> {
  const found = new Map<number, Message | undefined>(offsets.map((one) => [one, undefined]));
  for (const from of offsets.toSorted((a, b) => a - b)) {
    if (found.get(from)) continue;
    for await (const { offset, message } of browse(holder, from)) {
      if (!found.has(offset)) break;
      found.set(offset, message);
    }
  }
  return offsets.map((offset) => found.get(offset));
}
