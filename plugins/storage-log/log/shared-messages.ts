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

  find(key: string | undefined): Message | undefined {
    return key ? this.messages.get(key)?.deref() : undefined;
  }

  add(key: string | undefined, message: Message): void {
    if (!key || message.end - message.start < MIN_MESSAGE_BYTES) return;
    this.messages.set(key, new WeakRef(message));
    this.collected.register(message, key);
  }
}

/** Undefined for a record that is short, or has only one entry. */
export function sharingKey(
  { entries, file }: Segment,
  slot: number,
  offset: number,
  length: number,
): string | undefined {
  if (length < MIN_MESSAGE_BYTES) return undefined;
  const shared =
    (slot > 0 && entries.offsetAt(slot - 1) === offset) ||
    (slot + 1 < entries.count && entries.offsetAt(slot + 1) === offset);
  return shared ? `${offset} ${file}` : undefined;
}
