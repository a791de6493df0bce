/** Settings by key, such as `max-length`. The values are JSON. */
export type PolicyDefinition = Readonly<Record<string, unknown>>;

/** What the policies of a vhost come to for one queue or exchange. */
export interface EffectivePolicy {
  /** The policy, and the operator policy, that match with the highest priority. */
  readonly name: string | undefined;
  readonly operatorName: string | undefined;
  /** Both together. Of two limits the lower holds; otherwise the operator's value does. */
  readonly definition: PolicyDefinition;
  /** One of the two is marked `legacy`, and so must not override an argument of the queue. */
  readonly legacy?: boolean;
}

/**
 * A key that a plugin reads from `policy.definition`. A value that was imported while the plugin
 * was disabled has not been checked.
 */
export interface PolicyKey {
  /** Says what is wrong with a value, or nothing if it is good. */
  check(value: unknown): string | undefined;
  /** Whether an operator policy may set it too. */
  readonly operator?: boolean;
}
