import type { Checks } from './arguments.js';

/** RabbitMQ compares two declarations in these orders, and names the first argument that differs. */
const ORDERS = {
  classic: `expires message-ttl dead-letter-exchange dead-letter-routing-key max-length
    max-length-bytes max-priority overflow queue-mode queue-version single-active-consumer
    queue-type`,
  quorum: `dead-letter-exchange dead-letter-routing-key dead-letter-strategy expires max-length
    max-length-bytes max-in-memory-length max-in-memory-bytes overflow single-active-consumer
    queue-type quorum-initial-group-size delivery-limit message-ttl`,
};

export type TypeName = keyof typeof ORDERS;

/** The arguments that must be the same when a queue is declared again. */
export function significantArguments(type: TypeName, checks: Checks): string[] {
  const first = ORDERS[type].split(/\s+/).map((name) => `x-${name}`);
  return [...new Set([...first, ...Object.keys(checks)])];
}
