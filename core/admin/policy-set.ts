import type {
  EffectivePolicy,
  Exchange,
  Logger,
  PolicyDefinition,
  Queue,
  QueueType,
} from '../contracts/index.js';
import type { Registry } from '../kernel/registry/registries.js';
import { BrokerError, invalid } from '../message/errors.js';
import type { Pattern } from '../toolkit/pattern.js';
import type { PolicyValue } from './schemas.js';

export interface Policy extends PolicyValue {
  readonly name: string;
  readonly matches: Pattern;
  readonly hasPluginKey: boolean;
}

const isNumeric = (value: unknown): value is number | bigint =>
  typeof value === 'number' || typeof value === 'bigint';

/** An operator policy caps a number, where a negative one is no limit, and overrides the rest. */
function capped(own: PolicyDefinition = {}, operator: PolicyDefinition = {}): PolicyDefinition {
  const stricter = Object.entries(operator).filter(([key, cap]) => {
    const value = own[key];
    if (!isNumeric(cap) || !isNumeric(value) || value < 0) return true;
    return cap >= 0 && cap < value;
  });
  return { ...own, ...Object.fromEntries(stricter) };
}

/** Names break a tie, so that the same policy wins after a restart. */
const byRank = (one: Policy, other: Policy): number =>
  Number(BigInt(other.priority) - BigInt(one.priority)) || (one.name < other.name ? -1 : 1);

const undecided = ({ name }: Policy, { label }: Exchange | Queue, error: unknown): string =>
  `cannot tell whether policy '${name}' applies to ${label}: ${BrokerError.from(error).message}`;

/** The policies of a vhost at one moment. */
export class PolicySet {
  /** Shared by all the resources that the same two policies match. */
  private readonly effective = new Map<string, EffectivePolicy>();

  constructor(
    private readonly policies: Policy[],
    private readonly operatorPolicies: Policy[],
    private readonly queueTypes: Registry<QueueType>,
    private readonly log: Logger,
  ) {
    policies.sort(byRank);
    operatorPolicies.sort(byRank);
  }

  /** If a match takes too many steps, the resource stays in that policy, or out of it, as before. */
  policyFor(resource: Exchange | Queue): EffectivePolicy | undefined {
    return this.select(resource, (policy, error) => {
      this.log.error(undecided(policy, resource, error));
      const { name, operatorName } = resource.policy ?? {};
      return policy.name === (this.policies.includes(policy) ? name : operatorName);
    });
  }

  /** The same, but it throws if a match takes too many steps. */
  certainPolicyFor(resource: Exchange | Queue): EffectivePolicy | undefined {
    return this.select(resource, (policy, error) => {
      throw invalid(undecided(policy, resource, error));
    });
  }

  private select(
    resource: Exchange | Queue,
    whenUndecided: (policy: Policy, error: unknown) => boolean,
  ): EffectivePolicy | undefined {
    const matching = (policy: Policy): boolean => {
      try {
        return this.suits(policy, resource) && policy.matches(resource.name);
      } catch (error) {
        return whenUndecided(policy, error);
      }
    };
    const own = this.policies.find(matching);
    const operator = resource.kind === 'queue' ? this.operatorPolicies.find(matching) : undefined;
    if (!own && !operator) return undefined;
    const pair = JSON.stringify([own?.name, operator?.name]);
    if (!this.effective.has(pair)) {
      this.effective.set(pair, {
        name: own?.name,
        operatorName: operator?.name,
        definition: capped(own?.definition, operator?.definition),
        ...((own?.legacy || operator?.legacy) && { legacy: true }),
      });
    }
    return this.effective.get(pair);
  }

  /** Whether a policy is for resources of this kind and type, whatever their names. */
  private suits(policy: Policy, { kind, type }: Exchange | Queue): boolean {
    const target = policy['apply-to'];
    const namesType = kind === 'queue' && target === `${type}_queues`;
    if (!namesType && target !== 'all' && target !== `${kind}s`) return false;
    if (kind === 'exchange' || policy.legacy) return true;
    const { unsupportedPolicyKeys, optInPolicyKeys } = this.queueTypes.get(type) ?? {};
    const isSet = (key: string): boolean => Object.hasOwn(policy.definition, key);
    if (unsupportedPolicyKeys?.some(isSet)) return false;
    return namesType || policy.hasPluginKey || !optInPolicyKeys?.some(isSet);
  }
}
