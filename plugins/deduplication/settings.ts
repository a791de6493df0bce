import type { Exchange, PolicyKey, Queue } from 'warrenmq';

/** The community plugin's exchange type: a fanout that always deduplicates. */
export const EXCHANGE_TYPE = 'x-message-deduplication';

const DEFAULT_SIZE = 1_000_000;
/** Every id takes memory, and is read again at a start. */
const MAX_SIZE = 8_000_000;

export interface Settings {
  /** How long an id is remembered. */
  readonly ttlMs: number;
  readonly size: number;
  /** Instead, an id is remembered for as long as its message is in the queue. */
  readonly whileQueued: boolean;
}

// The community plugin takes numbers as text too, which is all that some clients can send.
const positive: PolicyKey['check'] = (value) =>
  typeof value !== 'object' && /^0*[1-9]\d*$/.test(String(value))
    ? undefined
    : 'expected a whole number above 0';

/** The settings by their keys in a policy. As arguments they start with `x-`. */
export const CHECKS = {
  'message-deduplication': (value) =>
    typeof value === 'boolean' ? undefined : 'expected true or false',
  'cache-ttl': positive,
  'cache-size': positive,
} satisfies Record<string, PolicyKey['check']>;

function setting(resource: Queue | Exchange, key: keyof typeof CHECKS): unknown {
  const value = resource.arguments[`x-${key}`] ?? resource.policy?.definition[key];
  const fault = value !== undefined && CHECKS[key](value);
  if (fault) throw new Error(`invalid arg 'x-${key}' for ${resource.label}: ${fault}`);
  return value;
}

/** The settings of a resource, if it is to deduplicate. It throws for a bad value. */
export function settingsOf(resource: Queue | Exchange): Settings | undefined {
  const always = resource.type === EXCHANGE_TYPE;
  if (!always && !setting(resource, 'message-deduplication')) return undefined;
  const ttlMs = Number(setting(resource, 'cache-ttl') ?? Infinity);
  const size = Math.min(Number(setting(resource, 'cache-size') ?? DEFAULT_SIZE), MAX_SIZE);
  // No consumer takes a message out of a stream, so it remembers ids as an exchange does.
  const empties = resource.kind === 'queue' && resource.type !== 'stream';
  return { ttlMs, size, whileQueued: empties && ttlMs === Infinity };
}
