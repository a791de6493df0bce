import { fieldKey, type Message, type Table } from 'warrenmq';

/** What makes two messages the same, or `undefined` for a message without an id. */
export function idOf(message: Message): string | undefined {
  const header = fieldKey(message.header('x-deduplication-header'));
  if (header) return header;
  const id = message.property('messageId');
  if (!id?.includes('\ufffd')) return fieldKey(id || undefined);
  // Binary ids that differ may decode to one text, so the bytes of all the properties stand in.
  return fieldKey(message.data.subarray(message.propertiesStart, message.bodyStart));
}

/**
 * The id together with the death history. A dead letter that comes back, as in a chain of retry
 * queues, is not a duplicate of its earlier attempt, and dropping it would lose it.
 */
export function attemptIdOf(message: Message): string | undefined {
  const id = idOf(message);
  const deaths = id && message.header('x-death');
  if (!Array.isArray(deaths)) return id;
  const history = deaths.map((death) => {
    const { queue = null, reason = null, count = null }: Table = Object(death);
    return [queue, reason, count];
  });
  return fieldKey([id!, history]);
}
