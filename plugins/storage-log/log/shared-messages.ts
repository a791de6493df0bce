import type { Message } from 'warrenmq';
import type { Segment } from './segment.js';

/** Reading a smaller record again costs less than keeping track of its message. */
const MIN_RECORD_BYTES = 1024;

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
    if (!key) return;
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
  if (length < MIN_RECORD_BYTES) return undefined;
  const shared =
    (slot > 0 && entries.offsetAt(slot - 1) === offset) ||
    (slot + 1 < entries.count && entries.offsetAt(slot + 1) === offset);
  return shared ? `${offset} ${file}` : undefined;
}
