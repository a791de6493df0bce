import type { DeathReason, FieldValue, Message, Table } from 'warrenmq';
import type { DeadLetterTarget } from '../settings.js';

/** The annotation that says that the broker wrote `x-death`. One from a client is overwritten. */
const RECORDED = 'died';

export interface Death {
  readonly queue: string;
  readonly reason: DeathReason;
  readonly time: number;
}

function earlierDeaths(message: Message): readonly Table[] {
  const deaths = message.annotations[RECORDED] && message.header('x-death');
  if (!Array.isArray(deaths)) return [];
  // A count reads as a number, and must be written as a long again: clients cast it to one.
  return deaths.map((death) => ({ ...death, count: BigInt(death.count) }));
}

/** The keys that the message was routed by, except those of `BCC`, which stay secret. */
function visibleKeys(message: Message): FieldValue[] {
  const copies = message.copyKeys && message.header('CC');
  const keys = Array.isArray(copies) ? copies.filter((key) => typeof key === 'string') : [];
  return [message.routingKey, ...keys];
}

/** The message's deaths with this one, newest first: a record for each queue and reason. */
export function historyWith(message: Message, { queue, reason, time }: Death): Table[] {
  const earlier = earlierDeaths(message);
  const same = earlier.find((death) => death.queue === queue && death.reason === reason);
  if (same) {
    const again = { ...same, count: (same.count as bigint) + 1n };
    return [again, ...earlier.filter((death) => death !== same)];
  }
  const first = {
    count: 1n,
    reason,
    queue,
    time: new Date(time),
    exchange: message.exchange,
    'routing-keys': visibleKeys(message),
    'original-expiration': message.property('expiration'),
  };
  return [first, ...earlier];
}

/** The message as it is to be published to the dead-letter exchange. */
export function deadLetterOf(
  message: Message,
  history: readonly Table[],
  { exchange, routingKey }: DeadLetterTarget,
): Message {
  const { queue, reason } = history[0]!;
  const headers: Record<string, FieldValue | undefined> = {
    'x-death': history,
    'x-last-death-exchange': message.exchange,
    'x-last-death-queue': queue,
    'x-last-death-reason': reason,
  };
  if (!message.annotations[RECORDED]) {
    headers['x-first-death-exchange'] = message.exchange;
    headers['x-first-death-queue'] = queue;
    headers['x-first-death-reason'] = reason;
  }
  const keys = routingKey === undefined ? message.copyKeys : undefined;
  return message.with({
    exchange,
    routingKey,
    // `moved` is cleared, so that the next queue does not treat the dead letter as a move.
    annotations: { [RECORDED]: true, keys, moved: undefined },
    properties: { headers, expiration: undefined },
  });
}

/** Whether a message would return to a queue that it died in, with no client's rejection since. */
export function closesCycle(history: readonly Table[], queue: string): boolean {
  for (const death of history) {
    if (death.reason === 'rejected') return false;
    if (death.queue === queue) return true;
  }
  return false;
}
