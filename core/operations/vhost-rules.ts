import type { EffectivePolicy } from '../contracts/policy.js';
import type { LimitValues } from '../contracts/rows.js';
import type { Logger } from '../contracts/services.js';
import type { Exchange, Queue } from '../contracts/topology.js';
import type { Pattern } from '../model/pattern.js';
import type { Rules } from '../topology/rules.js';
import { type Policy, PolicySet } from './policy-set.js';
import type { PolicyValue } from './schemas.js';

// The components that have a meaning here, by RabbitMQ's names.
export const POLICY = 'policy';
export const OPERATOR_POLICY = 'operator_policy';
export const LIMITS = 'vhost-limits';
/** The name of the one parameter that holds a vhost's limits. */
export const LIMITS_NAME = 'limits';

export const isPolicy = (component: string): boolean =>
  component === POLICY || component === OPERATOR_POLICY;

/** A checked runtime parameter. That of a policy comes with its compiled pattern. */
export interface Parameter {
  readonly component: string;
  readonly name: string;
  readonly value: unknown;
  readonly matches?: Pattern;
}

export interface Metadata {
  readonly description: string;
  readonly tags: readonly string[];
  readonly default_queue_type: string;
  readonly protected_from_deletion?: boolean;
}

const keyOf = (component: string, name: string): string => JSON.stringify([component, name]);

/** The metadata and the parameters of one vhost, and the rules that follow from them. */
export class VhostRules implements Rules {
  metadata: Metadata = { description: '', tags: [], default_queue_type: 'classic' };
  private readonly byKey = new Map<string, Parameter>();
  private policySet: PolicySet | undefined;

  constructor(private readonly log: Logger) {}

  get parameters(): Parameter[] {
    return [...this.byKey.values()];
  }

  get limits(): LimitValues {
    return (this.get(LIMITS, LIMITS_NAME)?.value ?? {}) as LimitValues;
  }

  get defaultQueueType(): string {
    return this.metadata.default_queue_type;
  }

  get maxQueues(): number {
    return this.limit('max-queues');
  }

  get maxConnections(): number {
    return this.limit('max-connections');
  }

  get(component: string, name: string): Parameter | undefined {
    return this.byKey.get(keyOf(component, name));
  }

  set(parameter: Parameter): void {
    this.byKey.set(keyOf(parameter.component, parameter.name), parameter);
    if (isPolicy(parameter.component)) this.policySet = undefined;
  }

  delete(component: string, name: string): void {
    this.byKey.delete(keyOf(component, name));
    if (isPolicy(component)) this.policySet = undefined;
  }

  policyFor(resource: Exchange | Queue): EffectivePolicy | undefined {
    this.policySet ??= new PolicySet(
      this.policies(POLICY),
      this.policies(OPERATOR_POLICY),
      this.log,
    );
    return this.policySet.policyFor(resource);
  }

  private policies(kind: string): Policy[] {
    return this.parameters
      .filter(({ component }) => component === kind)
      .map(({ name, value, matches }) => ({ ...(value as PolicyValue), name, matches: matches! }));
  }

  private limit(name: string): number {
    const value = this.limits[name] ?? -1;
    return value < 0 ? Infinity : value;
  }
}
