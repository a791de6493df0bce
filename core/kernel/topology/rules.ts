import type { EffectivePolicy } from '../../contracts/policy.js';
import type { Exchange, Queue } from '../../contracts/topology.js';

/** What operators have laid down for a vhost. The kernel applies it, and core/operations keeps it. */
export interface Rules {
  readonly defaultQueueType: string;
  readonly maxQueues: number;
  readonly maxConnections: number;
  /** The same object for as long as the policies stay the same. */
  policyFor(resource: Exchange | Queue): EffectivePolicy | undefined;
  /** Throws if a policy's pattern gives up on the name of this new resource. */
  checkName(resource: Exchange | Queue): void;
}

export const NO_RULES: Rules = {
  defaultQueueType: 'classic',
  maxQueues: Infinity,
  maxConnections: Infinity,
  policyFor: () => undefined,
  checkName: () => {},
};
