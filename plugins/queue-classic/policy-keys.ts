import type { QueueType } from 'warrenmq';
import type { TypeName } from './equivalence.js';

const STREAM_KEYS = ['max-age', 'stream-max-segment-size-bytes', 'initial-cluster-size'];

/** The keys that make each type skip a whole policy, as they do in RabbitMQ 4.2. */
export const POLICY_KEYS: Readonly<
  Record<TypeName, Pick<QueueType, 'unsupportedPolicyKeys' | 'optInPolicyKeys'>>
> = {
  classic: {
    unsupportedPolicyKeys: [
      ...STREAM_KEYS,
      'dead-letter-strategy',
      'max-in-memory-bytes',
      'max-in-memory-length',
      'target-group-size',
    ],
    optInPolicyKeys: ['delivery-limit'],
  },
  quorum: {
    unsupportedPolicyKeys: [
      ...STREAM_KEYS,
      'ha-mode',
      'ha-params',
      'ha-promote-on-failure',
      'ha-promote-on-shutdown',
      'ha-sync-mode',
      'max-priority',
      'queue-master-locator',
      'queue-mode',
    ],
  },
};
