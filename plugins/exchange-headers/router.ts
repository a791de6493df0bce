import type { Binding, FieldValue, Message, Router, Table } from 'warrenmq';
import { type Condition, comparable, type Rule, ruleOf } from './rule.js';

type Rules = Set<Rule>;

/**
 * Indexes each rule by conditions that a matching message must meet, so that a message is tested
 * only against rules that share a header with it. An `all` rule is indexed by its rarest one.
 */
export class HeadersRouter implements Router {
  readonly ignoresKey = true;
  private readonly entries = new Map<Binding, { rule: Rule; indexedBy: readonly Condition[] }>();
  private readonly index = new Map<string, Map<string | undefined, Rules>>();
  private readonly unconditional = new Set<Binding>();
  /** The text of the current message's tables, arrays and bytes, so that each is converted once. */
  private readonly comparableCache = new Map<FieldValue, string>();

  bind(binding: Binding): void {
    const rule = ruleOf(binding);
    const ruleCount = ([name, value]: Condition): number =>
      this.index.get(name)?.get(value)?.size ?? 0;
    const { all, conditions } = rule;
    const indexedBy = all
      ? conditions.toSorted((a, b) => ruleCount(a) - ruleCount(b)).slice(0, 1)
      : conditions;
    if (all && conditions.length === 0) this.unconditional.add(binding);
    for (const [name, value] of indexedBy) {
      const byValue = this.index.get(name) ?? new Map<string | undefined, Rules>();
      this.index.set(name, byValue.set(value, (byValue.get(value) ?? new Set<Rule>()).add(rule)));
    }
    this.entries.set(binding, { rule, indexedBy });
  }

  unbind(binding: Binding): void {
    const { rule, indexedBy } = this.entries.get(binding)!;
    this.entries.delete(binding);
    this.unconditional.delete(binding);
    for (const [name, value] of indexedBy) {
      const byValue = this.index.get(name)!;
      const rules = byValue.get(value)!;
      rules.delete(rule);
      if (rules.size === 0) byValue.delete(value);
      if (byValue.size === 0) this.index.delete(name);
    }
  }

  route({ headers }: Message, to: (binding: Binding) => void): void {
    for (const binding of this.unconditional) to(binding);
    const { comparableCache } = this;
    try {
      for (const name in headers) {
        const byValue = this.index.get(name);
        if (!byValue) continue;
        this.routeMatching(byValue.get(undefined), headers, to);
        this.routeMatching(byValue.get(this.comparable(headers[name]!)), headers, to);
      }
    } finally {
      if (comparableCache.size > 0) comparableCache.clear();
    }
  }

  private routeMatching(
    rules: Rules | undefined,
    headers: Table,
    to: (binding: Binding) => void,
  ): void {
    for (const { binding, all, conditions } of rules ?? []) {
      if (!all || conditions.every((condition) => this.holds(condition, headers))) to(binding);
    }
  }

  private holds([name, wanted]: Condition, headers: Table): boolean {
    const value = headers[name];
    return value !== undefined && (wanted === undefined || wanted === this.comparable(value));
  }

  private comparable(value: FieldValue): string {
    if (typeof value !== 'object') return comparable(value);
    if (!this.comparableCache.has(value)) this.comparableCache.set(value, comparable(value));
    return this.comparableCache.get(value)!;
  }
}
