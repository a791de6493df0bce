import type { Message, Session, Table, Vhost } from 'warrenmq';

/** Each step in a message's life, with the first word of the key that patterns match. */
const verbs = {
  published: 'publish',
  routed: 'route',
  unroutable: 'unroutable',
  held: 'hold',
  delivered: 'deliver',
  acked: 'ack',
  requeued: 'requeue',
  rejected: 'reject',
  expired: 'expire',
  dropped: 'drop',
  'dead-lettered': 'dead-letter',
} as const;

export type EventType = keyof typeof verbs;

export interface TraceEvent {
  readonly type: EventType;
  readonly time: number;
  readonly vhost: Vhost;
  readonly message: Message;
  /** Absent if the broker acts by itself. */
  readonly session?: Session | undefined;
  /** The queue that it happens in. */
  readonly queue?: string | undefined;
  readonly routedQueues?: readonly string[];
  readonly redelivered?: boolean;
  readonly reason?: string | undefined;
}

/** As in `publish.orders` or `deliver.invoices`. */
export function keyOf({ type, queue, message }: TraceEvent): string {
  return `${verbs[type]}.${queue ?? message.exchange}`;
}

export function routingKeysOf(message: Message): string[] {
  return [message.routingKey, ...(message.copyKeys ?? [])];
}

/** A message's properties under the names that AMQP gives them, such as `content_type`. */
export function propertiesOf(message: Message): Table {
  const entries = Object.entries(message.properties);
  return Object.fromEntries(entries.map(([name, value]) => [wireName(name), value]));
}

const wireNames = new Map<string, string>();

function wireName(name: string): string {
  if (!wireNames.has(name)) wireNames.set(name, name.replace(/[A-Z]/, '_$&').toLowerCase());
  return wireNames.get(name)!;
}

/** The annotation that ties a message's events together, whatever queues it passes through. */
export const LIFE = 'trace-life';

const MAX_TRACEPARENT_LENGTH = 255;

/** The ids by which a message can be found. */
export interface Identity {
  readonly life: string | undefined;
  readonly message_id: string | undefined;
  readonly correlation_id: string | undefined;
  readonly traceparent: string | undefined;
}

export function identityOf(message: Message): Identity {
  const parent = message.header('traceparent');
  const plausible = typeof parent === 'string' && parent.length <= MAX_TRACEPARENT_LENGTH;
  return {
    life: message.annotations[LIFE] as string | undefined,
    message_id: message.property('messageId'),
    correlation_id: message.property('correlationId'),
    traceparent: plausible ? parent : undefined,
  };
}
