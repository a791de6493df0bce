import type { Queue, QueueType } from 'warrenmq';
import {
  type Checks,
  CLASSIC_ARGUMENTS,
  checkQueueArguments,
  invalid,
  QUORUM_ARGUMENTS,
} from './arguments.js';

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
  if (autoDelete) throw invalid(`invalid property 'auto-delete' for ${label}`);
  if (owner) throw invalid(`invalid property 'exclusive-owner' for ${label}`);
  if (!durable) throw invalid(`invalid property 'non-durable' for ${label}`);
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
