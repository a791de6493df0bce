import type { EffectivePolicy, PolicyDefinition } from '../contracts/policy.js';
import type { Logger } from '../contracts/services.js';
import type { Exchange, Queue } from '../contracts/topology.js';
import { BrokerError } from '../model/errors.js';
import type { Pattern } from '../model/pattern.js';
import type { PolicyValue } from './schemas.js';

export interface Policy extends PolicyValue {
  readonly name: string;
  readonly matches: Pattern;
}

function appliesTo({ 'apply-to': target }: Policy, { kind, type }: Exchange | Queue): boolean {
  if (target === 'all' || target === `${kind}s`) return true;
  return kind === 'queue' && target === `${type}_queues`;
}

/** An operator policy caps a number, where a negative one is no limit, and overrides the rest. */
function capped(own: PolicyDefinition = {}, operator: PolicyDefinition = {}): PolicyDefinition {
  const stricter = Object.entries(operator).filter(([key, cap]) => {
    const value = own[key];
    if (typeof cap !== 'number' || typeof value !== 'number' || value < 0) return true;
    return cap >= 0 && cap < value;
  });
  return { ...own, ...Object.fromEntries(stricter) };
}

/** Names break a tie, so that the same policy wins after a restart. */
const byRank = (one: Policy, other: Policy): number =>
  other.priority - one.priority || (one.name < other.name ? -1 : 1);

/** The policies of a vhost at one moment. */
export class PolicySet {
  /** Shared by all the resources that the same two policies match. */
  private readonly effective = new Map<string, EffectivePolicy>();

  constructor(
    private readonly policies: Policy[],
    private readonly operatorPolicies: Policy[],
    private readonly log: Logger,
  ) {
    policies.sort(byRank);
    operatorPolicies.sort(byRank);
  }

  policyFor(resource: Exchange | Queue): EffectivePolicy | undefined {
    const matching = (policy: Policy): boolean => this.matches(policy, resource);
    const own = this.policies.find(matching);
    const operator = resource.kind === 'queue' ? this.operatorPolicies.find(matching) : undefined;
    if (!own && !operator) return undefined;
    const pair = JSON.stringify([own?.name, operator?.name]);
    if (!this.effective.has(pair)) {
      const definition = capped(own?.definition, operator?.definition);
      this.effective.set(pair, { name: own?.name, operatorName: operator?.name, definition });
    }
    return this.effective.get(pair);
  }

  private matches(policy: Policy, resource: Exchange | Queue): boolean {
    try {
      return appliesTo(policy, resource) && policy.matches(resource.name);
    } catch (error) {
      const reason = BrokerError.from(error).message;
      this.log.warn(`policy '${policy.name}' is not applied to ${resource.label}: ${reason}`);
      return false;
    }
  }
}
