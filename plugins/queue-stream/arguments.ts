import {
  BrokerError,
  DeclarationError,
  fieldType,
  type Queue,
  type QueueType,
  type Table,
} from 'warrenmq';

const DAY_MS = 86_400_000;
const UNITS_MS = { Y: 365 * DAY_MS, M: 30 * DAY_MS, D: DAY_MS, h: 3_600_000, m: 60_000, s: 1000 };
const DEFAULT_SEGMENT_BYTES = 500_000_000;
const MAX_SEGMENT_BYTES = 3_000_000_000;
const MIN_FILTER_BYTES = 16;
const MAX_FILTER_BYTES = 255;
const INTEGERS = 'byte unsignedbyte short unsignedshort signedint unsignedint long'.split(' ');
const LOCATORS = ['client-local', 'balanced', 'random', 'least-leaders', 'min-masters'];

/** Says what is wrong with a value, or returns `undefined`. */
type Check = (value: unknown) => string | undefined;

export const invalid = (reason: string): BrokerError =>
  new BrokerError('precondition-failed', reason);

/** Reads an interval such as `7D`. */
export function intervalMs(value: unknown): number | undefined {
  const match = typeof value === 'string' && /^(\d+)([YMDhms])$/.exec(value);
  return match ? Number(match[1]) * UNITS_MS[match[2] as keyof typeof UNITS_MS] : undefined;
}

const integer =
  (min: number, max = Infinity): Check =>
  (value) => {
    if (!Number.isInteger(value) && typeof value !== 'bigint') return 'expected an integer';
    if (Number(value) < min) return `the least is ${min}`;
    return Number(value) > max ? `the most is ${max}` : undefined;
  };

/** The policy keys that only streams have. As arguments they start with `x-`. */
export const POLICY_KEYS: Readonly<Record<string, Check>> = {
  'max-age': (value) =>
    intervalMs(value)
      ? undefined
      : 'invalid_max_age: expected a positive number and one of Y, M, D, h, m and s, as in 7D',
  'stream-max-segment-size-bytes': integer(0, MAX_SEGMENT_BYTES),
  'stream-filter-size-bytes': integer(MIN_FILTER_BYTES, MAX_FILTER_BYTES),
};

const SETTINGS = new Map<string, Check>([
  ...Object.entries(POLICY_KEYS),
  ['max-length-bytes', integer(0)],
  ['initial-cluster-size', integer(1)],
  [
    'queue-leader-locator',
    (value) => (LOCATORS.includes(value as string) ? undefined : 'invalid_queue_locator_arg'),
  ],
]);

/** The settings of other types of queue. A policy with one of them does not apply to a stream. */
const FOREIGN_KEYS = `expires message-ttl dead-letter-exchange dead-letter-routing-key
  dead-letter-strategy max-length max-in-memory-length max-in-memory-bytes max-priority overflow
  queue-mode delivery-limit`.split(/\s+/);

const FOREIGN_ARGUMENTS = [
  ...FOREIGN_KEYS,
  ...`single-active-consumer queue-version quorum-initial-group-size retry-delay retry-max-delay
  retry-multiplier group-header`.split(/\s+/),
].map((key) => `x-${key}`);

export const notForStreams = (name: string, label: string): string =>
  `invalid arg '${name}' for ${label} of queue type rabbit_stream_queue`;

/** What is wrong with the arguments of a new stream. Those that no type knows are the user's own. */
export function checkArguments(args: Table, label = 'a stream'): string | undefined {
  for (const [name, value] of Object.entries(args)) {
    if (value === undefined || !name.startsWith('x-')) continue;
    if (FOREIGN_ARGUMENTS.includes(name)) return notForStreams(name, label);
    const check = SETTINGS.get(name.slice(2));
    if (!check) continue;
    const type = fieldType(args, name);
    const isOtherNumber = typeof value === 'number' && !INTEGERS.includes(type);
    const fault = isOtherNumber ? `{unacceptable_type,${type}}` : check(value);
    if (fault) return `invalid arg '${name}' for ${label}: ${fault}`;
  }
  return undefined;
}

export const DECLARATION_RULES: Omit<QueueType, 'open'> = {
  significantArguments: [
    'x-max-length-bytes',
    'x-queue-type',
    'x-max-age',
    'x-stream-max-segment-size-bytes',
    'x-initial-cluster-size',
    'x-queue-leader-locator',
  ],
  unsupportedPolicyKeys: [
    ...FOREIGN_KEYS,
    ...`ha-mode ha-params ha-sync-mode ha-promote-on-shutdown ha-promote-on-failure
    queue-master-locator target-group-size`.split(/\s+/),
  ],
  validate({ label, name, autoDelete, exclusive, durable, arguments: args }) {
    const fault = checkArguments(args, label);
    if (fault) throw invalid(fault);
    if (autoDelete) throw new DeclarationError(`invalid property 'auto-delete' for ${label}`);
    if (exclusive) throw new DeclarationError(`invalid property 'exclusive-owner' for ${label}`);
    if (!durable) throw new DeclarationError(`invalid property 'non-durable' for ${label}`);
    if (name.startsWith('amq.gen-')) {
      throw invalid('Cannot declare a server-named queue for type rabbit_stream_queue');
    }
  },
};

export interface Settings {
  readonly maxBytes: number;
  readonly maxAgeMs: number;
  readonly segmentBytes: number;
  readonly filterBytes: number;
}

/** Unlike for other queues, a policy overrides an argument, so that retention can be changed. */
export function settingsOf(queue: Queue): Settings {
  const setting = (key: string): unknown =>
    [queue.policy?.definition[key], queue.arguments[`x-${key}`]].find(
      (value) => SETTINGS.get(key)!(value) === undefined,
    );
  return {
    maxBytes: Number(setting('max-length-bytes') ?? Infinity),
    maxAgeMs: intervalMs(setting('max-age')) ?? Infinity,
    segmentBytes: Number(setting('stream-max-segment-size-bytes') ?? DEFAULT_SEGMENT_BYTES) || 1,
    filterBytes: Number(setting('stream-filter-size-bytes') ?? MIN_FILTER_BYTES),
  };
}
