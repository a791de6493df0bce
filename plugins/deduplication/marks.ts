import { copyBytes, Message } from 'warrenmq';

// A mark is the message that keeps an id in a ledger. Its routing key is the version of its format,
// and its body is the id.
const VERSION = '1';
const { data: EMPTY } = Message.create({ routingKey: VERSION });

/** The marks that a ledger has from before, the oldest first. */
export interface StoredMarks {
  readonly positions: number[];
  readonly times: number[];
}

/** The body comes last in a message's encoding, which makes this much quicker than `create`. */
export function markOf(id: string): Message {
  const data = Buffer.allocUnsafe(EMPTY.length + Buffer.byteLength(id));
  data.write(id, copyBytes(EMPTY, 0, EMPTY.length, data, 0));
  return Message.decode(data);
}

export const idIn = (mark: Message | undefined): string | undefined =>
  mark?.routingKey === VERSION ? mark.body.toString() : undefined;
