import { BrokerError, fieldType, type Message } from 'warrenmq';

/**
 * RabbitMQ's sender-selected distribution: the headers `CC` and `BCC` add routing keys. This copies
 * the keys to the annotation that routing reads, and removes `BCC`, which consumers must not see.
 */
export function withCopyKeys(message: Message): Message | undefined {
  const visible = keysIn(message, 'CC');
  const hidden = keysIn(message, 'BCC');
  if (!visible && !hidden) return undefined;
  const annotations = { keys: [...(visible ?? []), ...(hidden ?? [])] };
  if (!hidden) return message.with({ annotations });
  return message.with({ annotations, properties: { headers: { BCC: undefined } } });
}

function keysIn(message: Message, header: string): string[] | undefined {
  const value = message.header(header);
  if (value === undefined) return undefined;
  if (Array.isArray(value)) return value.filter((key) => typeof key === 'string');
  const type = fieldType(message.headers, header);
  const reason = `invalid message: {unacceptable_type_in_header,"${header}",${type}}`;
  throw new BrokerError('precondition-failed', reason);
}
