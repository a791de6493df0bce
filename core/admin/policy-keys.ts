import { encodeJson } from '../collections/json.js';
import type { PolicyDefinition, PolicyKey } from '../contracts/policy.js';
import { Registries, type Registry } from '../kernel/registry/registries.js';
import { inject, perBroker } from '../kernel/runtime/injection.js';
import { invalid } from '../message/errors.js';

type Check = PolicyKey['check'];

const TEN_YEARS_MS = 315_360_000_000;

function integer(min = -Infinity, max = Infinity): Check {
  return (value) => {
    if (!Number.isInteger(value) && typeof value !== 'bigint') return 'expected an integer';
    if ((value as number) < min) return `the least is ${min}`;
    return (value as number) > max ? `the most is ${max}` : undefined;
  };
}

const name: Check = (value) =>
  typeof value === 'string' && Buffer.byteLength(value) <= 255
    ? undefined
    : 'expected text of at most 255 bytes';

function oneOf(...choices: string[]): Check {
  return (value) =>
    choices.includes(value as string) ? undefined : `expected one of ${choices.join(', ')}`;
}

/** Accepted so that RabbitMQ's policies can be imported. They tune features that we lack. */
const ignored = (operator: boolean, names: string): [string, PolicyKey][] =>
  names.split(' ').map((key) => [key, { check: () => undefined, operator }]);

const RABBITMQ_KEYS = new Map<string, PolicyKey>([
  ['alternate-exchange', { check: name }],
  ['consumer-timeout', { check: integer(0) }],
  ['dead-letter-exchange', { check: name }],
  ['dead-letter-routing-key', { check: name }],
  ['dead-letter-strategy', { check: oneOf('at-most-once', 'at-least-once') }],
  ['delivery-limit', { check: integer(), operator: true }],
  ['expires', { check: integer(1, TEN_YEARS_MS), operator: true }],
  ['max-length', { check: integer(0), operator: true }],
  ['max-length-bytes', { check: integer(0), operator: true }],
  ['message-ttl', { check: integer(0, TEN_YEARS_MS), operator: true }],
  [
    'overflow',
    { check: oneOf('drop-head', 'reject-publish', 'reject-publish-dlx'), operator: true },
  ],
  ...ignored(true, 'ha-mode ha-params ha-sync-mode queue-version target-group-size'),
  ...ignored(true, 'max-in-memory-length max-in-memory-bytes'),
  ...ignored(false, 'ha-sync-batch-size ha-promote-on-shutdown ha-promote-on-failure'),
  ...ignored(false, 'queue-mode queue-master-locator queue-leader-locator'),
  ...ignored(false, 'max-age stream-max-segment-size-bytes stream-filter-size-bytes'),
  ...ignored(false, 'initial-cluster-size'),
]);

/** The keys that policies can set: RabbitMQ's own, and those that plugins have added. */
@perBroker()
export class PolicyKeys {
  private readonly added: Registry<PolicyKey>;

  constructor(@inject(Registries) registries: Registries) {
    this.added = registries.policyKeys;
  }

  /** Whether a plugin has added one of these keys, which shows that RabbitMQ is not their source. */
  hasPluginKey(definition: PolicyDefinition): boolean {
    return Object.keys(definition).some((key) => this.added.get(key) && !RABBITMQ_KEYS.has(key));
  }

  /** Throws for a bad value, and returns the keys that have no meaning in such a policy. */
  check(definition: PolicyDefinition, operator: boolean, what: string): string[] {
    const unknown: string[] = [];
    for (const [name, value] of Object.entries(definition)) {
      const key = this.added.get(name) ?? RABBITMQ_KEYS.get(name);
      const fault = key?.check(value);
      if (fault) throw invalid(`${what}: ${encodeJson(value)} is not a valid ${name}: ${fault}`);
      if (!key || (operator && !key.operator)) unknown.push(name);
    }
    return unknown;
  }
}
