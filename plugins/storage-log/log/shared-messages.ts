import type { Message } from 'warrenmq';
import type { Segment } from './segment.js';

/** A second copy of a smaller message costs less than keeping track of the first. */
const MIN_MESSAGE_BYTES = 1024;

/** Finds the message of a record that several entries share, for as long as anybody holds it. */
export class SharedMessages {
  private readonly messages = new Map<string, WeakRef<Message>>();
  private readonly collected = new FinalizationRegistry<string>((key) => {
    if (!this.messages.get(key)?.deref()) this.messages.delete(key);
  });

  find(segment: Segment, slot: number): Message | undefined {
    const key = this.messages.size > 0 && keyOf(segment, slot);
    return key ? this.messages.get(key)?.deref() : undefined;
  }

  add(segment: Segment, slot: number, message: Message): void {
    const key = message.end - message.start >= MIN_MESSAGE_BYTES && keyOf(segment, slot);
    if (!key) return;
    this.messages.set(key, new WeakRef(message));
    this.collected.register(message, key);
  }
}

/** Undefined for a record that has only one entry. */
function keyOf({ entries, file }: Segment, slot: number): string | undefined {
  const offset = entries.offsetAt(slot);
  const shared =
    (slot > 0 && entries.offsetAt(slot - 1) === offset) ||
    (slot + 1 < entries.count && entries.offsetAt(slot + 1) === offset);
  return shared ? `${offset} ${file}` : undefined;
}
