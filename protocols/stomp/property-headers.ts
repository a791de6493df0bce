import type { Properties } from 'warrenmq';

interface PropertyHeader {
  readonly header: string;
  readonly property: Exclude<keyof Properties, 'headers'>;
  /** The property's place in the encoding of a message. The header table has place 2. */
  readonly slot: number;
}

/** The headers that stand for a message's properties, in the order of their encoding. */
export const PROPERTY_HEADERS: readonly PropertyHeader[] = [
  { header: 'content-type', property: 'contentType', slot: 0 },
  { header: 'content-encoding', property: 'contentEncoding', slot: 1 },
  { header: 'persistent', property: 'deliveryMode', slot: 3 },
  { header: 'priority', property: 'priority', slot: 4 },
  { header: 'correlation-id', property: 'correlationId', slot: 5 },
  { header: 'reply-to', property: 'replyTo', slot: 6 },
  { header: 'expiration', property: 'expiration', slot: 7 },
  { header: 'amqp-message-id', property: 'messageId', slot: 8 },
  { header: 'timestamp', property: 'timestamp', slot: 9 },
  { header: 'type', property: 'type', slot: 10 },
  { header: 'user-id', property: 'userId', slot: 11 },
  { header: 'app-id', property: 'appId', slot: 12 },
];

export const PROPERTY_OF_HEADER = new Map(
  PROPERTY_HEADERS.map(({ header, property }) => [header, property]),
);
