import { forEachPaced } from '../collections/paced.js';
import type { EffectivePolicy } from '../contracts/policy.js';
import type { PolicyPreviewRow } from '../contracts/rows.js';
import type { Exchange, Queue } from '../contracts/topology.js';
import type { KernelVhost } from '../kernel/topology/vhost.js';
import { NOTHING } from './listing.js';
import { queuesIn } from './topology-rows.js';
import { type Parameter, POLICY, type VhostSettings } from './vhost-settings.js';

/** What would gain, keep or lose a proposed policy. Throws if a match takes too many steps. */
export async function previewPolicy(
  vhost: KernelVhost,
  rules: VhostSettings,
  proposed: Parameter,
): Promise<PolicyPreviewRow[]> {
  const policies = rules.policiesWith(proposed);
  const includesProposed = (policy: EffectivePolicy | undefined): boolean =>
    (proposed.component === POLICY ? policy?.name : policy?.operatorName) === proposed.name;
  const rows: PolicyPreviewRow[] = [];
  const visit = (resource: Exchange | Queue): void => {
    // No policy applies to the default exchange.
    if (resource.name === '') return;
    const policy = policies.certainPolicyFor(resource);
    if (!includesProposed(policy) && !includesProposed(resource.policy)) return;
    rows.push({
      kind: resource.kind,
      name: resource.name,
      type: resource.type,
      policy: policy?.name ?? null,
      operator_policy: policy?.operatorName ?? null,
      effective_policy_definition: policy?.definition ?? NOTHING,
      takes_effect: includesProposed(policy),
    });
  };
  await forEachPaced(queuesIn(vhost), visit);
  await forEachPaced(vhost.exchanges.values(), visit);
  return rows;
}
