import type { Queue } from 'warrenmq';

export type Overflow = 'drop-head' | 'reject-publish' | 'reject-publish-dlx';

/** Where dead messages go. */
export interface DeadLetterTarget {
  readonly exchange: string;
  readonly routingKey: string | undefined;
  /** A letter is kept until some queue takes it, even if there is none yet or it is full. */
  readonly insistent: boolean;
}

/** What a queue's arguments mean. A limit that is not set is `Infinity`. */
export interface Settings {
  readonly quorum: boolean;
  readonly messageTtl: number;
  readonly expires: number;
  readonly maxLength: number;
  readonly maxBytes: number;
  readonly overflow: Overflow;
  readonly maxPriority: number;
  readonly deliveryLimit: number;
  readonly singleActiveConsumer: boolean;
  readonly deadLetter: DeadLetterTarget | undefined;
}

const QUORUM_DELIVERY_LIMIT = 20;

function read({ type, arguments: args }: Pick<Queue, 'type' | 'arguments'>): Settings {
  const quorum = type === 'quorum';
  const limit = (name: string, otherwise = Infinity): number => Number(args[name] ?? otherwise);
  const deliveryLimit = limit('x-delivery-limit', quorum ? QUORUM_DELIVERY_LIMIT : Infinity);
  const exchange = args['x-dead-letter-exchange'] as string | undefined;
  const routingKey = args['x-dead-letter-routing-key'] as string | undefined;
  const insistent = args['x-dead-letter-strategy'] === 'at-least-once';
  return {
    quorum,
    messageTtl: limit('x-message-ttl'),
    expires: limit('x-expires'),
    maxLength: limit('x-max-length'),
    maxBytes: limit('x-max-length-bytes'),
    overflow: (args['x-overflow'] ?? 'drop-head') as Overflow,
    maxPriority: limit('x-max-priority', 0),
    deliveryLimit: deliveryLimit < 0 ? Infinity : deliveryLimit,
    singleActiveConsumer: args['x-single-active-consumer'] === true,
    deadLetter: exchange === undefined ? undefined : { exchange, routingKey, insistent },
  };
}

const PLAIN = read({ type: 'classic', arguments: {} });

/** The settings of a queue whose arguments have been checked. Plain queues share one object. */
export function settingsOf(queue: Queue): Settings {
  const plain = queue.type === 'classic' && Object.keys(queue.arguments).length === 0;
  return plain ? PLAIN : read(queue);
}
