import {
  BrokerError,
  DeclarationError,
  fieldType,
  type PolicyKey,
  type Queue,
  type QueueType,
  type Table,
} from 'warrenmq';

/** Says what is wrong with an argument, in RabbitMQ's words. */
type Check = (args: Table, name: string) => string | undefined;
export type Checks = Readonly<Record<string, Check>>;

export const TEN_YEARS_MS = 315_360_000_000;
const INTEGERS = 'byte unsignedbyte short unsignedshort signedint unsignedint long'.split(' ');

const unacceptable: Check = (args, name) => `{unacceptable_type,${fieldType(args, name)}}`;

const integer =
  (check?: (value: number) => string | false): Check =>
  (args, name) => {
    const type = fieldType(args, name);
    if (!INTEGERS.includes(type)) return `"expected integer, got ${type}"`;
    return check?.(Number(args[name])) || undefined;
  };

const natural = (check?: (value: number) => string | false): Check =>
  integer((value) => (value < 0 ? `{value_negative,${value}}` : (check?.(value) ?? false)));

const tooLong = (value: number): string | false =>
  value > TEN_YEARS_MS && `{value_too_large,${value}}`;

const text =
  (check: (value: string, args: Table) => string | false): Check =>
  (args, name) => {
    const value = args[name];
    return typeof value === 'string' ? check(value, args) || undefined : unacceptable(args, name);
  };

const oneOf = (values: readonly string[], fault: string): Check =>
  text((value) => !values.includes(value) && fault);

const oversized = (name: string): string | false =>
  Buffer.byteLength(name) > 255 && '"longer than 255 bytes"';

const expecting = (wrong: boolean, expected: string): string | undefined =>
  wrong ? `expected ${expected}` : undefined;

const milliseconds = (value: unknown): string | undefined =>
  expecting(
    !Number.isInteger(value) || Number(value) < 0 || Number(value) > TEN_YEARS_MS,
    `a whole number of milliseconds from 0 to ${TEN_YEARS_MS}`,
  );

/** The settings that RabbitMQ lacks, by policy key. As arguments they start with `x-`. */
export const OWN_SETTINGS: Readonly<Record<string, PolicyKey['check']>> = {
  'retry-delay': milliseconds,
  'retry-max-delay': milliseconds,
  'retry-multiplier': (value) =>
    expecting(!Number.isFinite(value) || Number(value) < 1, 'a number of 1 or more'),
  'group-header': (value) =>
    expecting(typeof value !== 'string' || !value || !!oversized(value), 'the name of a header'),
};

const ownArguments = Object.entries(OWN_SETTINGS).map(([key, check]): [string, Check] => [
  `x-${key}`,
  (args, name) => check(args[name]),
]);

const COMMON: Checks = {
  ...Object.fromEntries(ownArguments),
  'x-delayed-retry-type': oneOf(
    ['disabled', 'all', 'failed', 'returned'],
    'expected disabled, all, failed or returned',
  ),
  'x-delayed-retry-min': natural(tooLong),
  'x-delayed-retry-max': natural(tooLong),
  'x-expires': natural((value) => (value === 0 ? '{value_zero,0}' : tooLong(value))),
  'x-message-ttl': natural(tooLong),
  'x-dead-letter-exchange': text(oversized),
  'x-dead-letter-routing-key': text((key, args) =>
    args['x-dead-letter-exchange'] === undefined
      ? 'routing_key_but_no_dlx_defined'
      : oversized(key),
  ),
  'x-max-length': natural(),
  'x-max-length-bytes': natural(),
  'x-overflow': oneOf(['drop-head', 'reject-publish', 'reject-publish-dlx'], 'invalid_overflow'),
  'x-single-active-consumer': (args, name) =>
    typeof args[name] === 'boolean' ? undefined : unacceptable(args, name),
  'x-delivery-limit': integer(),
  'x-queue-leader-locator': oneOf(
    ['client-local', 'balanced', 'random', 'least-leaders', 'min-masters'],
    'invalid_queue_locator_arg',
  ),
};

const CLASSIC_ARGUMENTS: Checks = {
  ...COMMON,
  'x-max-priority': natural((value) => value > 255 && `{max_value_exceeded,${value}}`),
  'x-queue-mode': text(
    (mode) => mode !== 'default' && mode !== 'lazy' && `"unsupported queue mode '${mode}'"`,
  ),
  'x-queue-version': natural(
    (version) => version !== 1 && version !== 2 && `"unsupported queue version '${version}'"`,
  ),
};

const QUORUM_ARGUMENTS: Checks = {
  ...COMMON,
  'x-dead-letter-strategy': oneOf(['at-most-once', 'at-least-once'], 'invalid_dlx_strategy'),
  'x-max-in-memory-length': natural(),
  'x-max-in-memory-bytes': natural(),
  'x-quorum-initial-group-size': natural((size) => size === 0 && '{value_zero,0}'),
};

/** The arguments that some type of queue understands. Any other is the application's own. */
const KNOWN = new Set([
  ...Object.keys({ ...CLASSIC_ARGUMENTS, ...QUORUM_ARGUMENTS }),
  'x-max-age',
  'x-stream-max-segment-size-bytes',
  'x-stream-filter-size-bytes',
  'x-initial-cluster-size',
]);
// As in RabbitMQ 4.3, a quorum queue ignores it: it always has priorities.
KNOWN.delete('x-max-priority');

const CONSUMER_ARGUMENTS: Checks = { 'x-priority': integer() };

export const invalid = (reason: string): BrokerError =>
  new BrokerError('precondition-failed', reason);

const notForType = (name: string, { label, type }: Queue): BrokerError =>
  invalid(`invalid arg '${name}' for ${label} of queue type rabbit_${type}_queue`);

function check(checks: Checks, args: Table, { label }: Queue): void {
  for (const name of Object.keys(args)) {
    const fault = Object.hasOwn(checks, name) && checks[name]!(args, name);
    if (fault) throw invalid(`invalid arg '${name}' for ${label}: ${fault}`);
  }
}

function checkQueueArguments(queue: Queue, checks: Checks): void {
  const { arguments: args, label } = queue;
  const exchange = 'x-dead-letter-exchange';
  if (args[exchange] !== undefined && typeof args[exchange] !== 'string') {
    throw new DeclarationError(
      `invalid type '${fieldType(args, exchange)}' for arg '${exchange}' in ${label}`,
    );
  }
  check(checks, args, queue);
  const foreign = Object.keys(args).find((name) => KNOWN.has(name) && !(name in checks));
  if (foreign !== undefined) throw notForType(foreign, queue);
}

export function checkConsumerArguments(args: Table, queue: Queue): void {
  check(CONSUMER_ARGUMENTS, args, queue);
  if ('x-stream-offset' in args) throw notForType('x-stream-offset', queue);
}

/** How the two types differ when they are declared. `ClassicQueue` serves both. */
type DeclarationRules = Omit<QueueType, 'open'>;

const STREAM_POLICY_KEYS = ['max-age', 'stream-max-segment-size-bytes', 'initial-cluster-size'];

/** RabbitMQ compares two declarations in a fixed order, and names the first that differs. */
function significantArguments(order: string, checks: Checks): string[] {
  const first = order.split(/\s+/).map((name) => `x-${name}`);
  return [...new Set([...first, ...Object.keys(checks)])];
}

const forwardsTo: QueueType['forwardsTo'] = (args) => {
  const exchange = args['x-dead-letter-exchange'];
  return typeof exchange === 'string' ? exchange : undefined;
};

function checkQuorumProperties({ label, name, autoDelete, owner, durable }: Queue): void {
  if (autoDelete) throw new DeclarationError(`invalid property 'auto-delete' for ${label}`);
  if (owner) throw new DeclarationError(`invalid property 'exclusive-owner' for ${label}`);
  if (!durable) throw new DeclarationError(`invalid property 'non-durable' for ${label}`);
  if (name.startsWith('amq.gen-')) {
    throw invalid('Cannot declare a server-named queue for type rabbit_quorum_queue');
  }
}

export const CLASSIC: DeclarationRules = {
  significantArguments: significantArguments(
    `expires message-ttl dead-letter-exchange dead-letter-routing-key max-length max-length-bytes
    max-priority overflow queue-mode queue-version single-active-consumer queue-type`,
    CLASSIC_ARGUMENTS,
  ),
  // A policy with one of these keys is skipped as a whole, as in RabbitMQ 4.2.
  unsupportedPolicyKeys: [
    ...STREAM_POLICY_KEYS,
    'dead-letter-strategy',
    'max-in-memory-bytes',
    'max-in-memory-length',
    'target-group-size',
  ],
  optInPolicyKeys: ['delivery-limit'],
  validate: (queue) => checkQueueArguments(queue, CLASSIC_ARGUMENTS),
  forwardsTo,
};

export const QUORUM: DeclarationRules = {
  significantArguments: significantArguments(
    `dead-letter-exchange dead-letter-routing-key dead-letter-strategy expires max-length
    max-length-bytes max-in-memory-length max-in-memory-bytes overflow single-active-consumer
    queue-type quorum-initial-group-size delivery-limit message-ttl`,
    QUORUM_ARGUMENTS,
  ),
  unsupportedPolicyKeys: [
    ...STREAM_POLICY_KEYS,
    'ha-mode',
    'ha-params',
    'ha-promote-on-failure',
    'ha-promote-on-shutdown',
    'ha-sync-mode',
    'max-priority',
    'queue-master-locator',
    'queue-mode',
  ],
  validate(queue) {
    checkQueueArguments(queue, QUORUM_ARGUMENTS);
    checkQuorumProperties(queue);
  },
  forwardsTo,
};
