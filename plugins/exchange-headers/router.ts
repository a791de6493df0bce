import type { Binding, FieldValue, Message, Router, Table } from 'warrenmq';
import { type Condition, comparable, type Rule, ruleOf } from './rule.js';

type Rules = Set<Rule>;

/**
 * Files each rule under conditions that a matching message must meet, so that a message is tried
 * only against rules that share a header with it. An `all` rule is filed under its rarest one.
 */
export class HeadersRouter implements Router {
  readonly ignoresKey = true;
  private readonly filed = new Map<Binding, { rule: Rule; under: readonly Condition[] }>();
  private readonly index = new Map<string, Map<string | undefined, Rules>>();
  private readonly unconditional = new Set<Binding>();
  /** The tables, arrays and bytes of the message at hand, so that no rule spells one out again. */
  private readonly large = new Map<FieldValue, string>();

  bind(binding: Binding): void {
    const rule = ruleOf(binding);
    const crowd = ([name, value]: Condition): number => this.index.get(name)?.get(value)?.size ?? 0;
    const { all, conditions } = rule;
    const under = all ? conditions.toSorted((a, b) => crowd(a) - crowd(b)).slice(0, 1) : conditions;
    if (all && conditions.length === 0) this.unconditional.add(binding);
    for (const [name, value] of under) {
      const byValue = this.index.get(name) ?? new Map<string | undefined, Rules>();
      this.index.set(name, byValue.set(value, (byValue.get(value) ?? new Set<Rule>()).add(rule)));
    }
    this.filed.set(binding, { rule, under });
  }

  unbind(binding: Binding): void {
    const { rule, under } = this.filed.get(binding)!;
    this.filed.delete(binding);
    this.unconditional.delete(binding);
    for (const [name, value] of under) {
      const byValue = this.index.get(name)!;
      const rules = byValue.get(value)!;
      rules.delete(rule);
      if (rules.size === 0) byValue.delete(value);
      if (byValue.size === 0) this.index.delete(name);
    }
  }

  route({ headers }: Message, to: (binding: Binding) => void): void {
    for (const binding of this.unconditional) to(binding);
    const { large } = this;
    try {
      for (const name in headers) {
        const byValue = this.index.get(name);
        if (!byValue) continue;
        this.offer(byValue.get(undefined), headers, to);
        this.offer(byValue.get(this.comparable(headers[name]!)), headers, to);
      }
    } finally {
      if (large.size > 0) large.clear();
    }
  }

  private offer(rules: Rules | undefined, headers: Table, to: (binding: Binding) => void): void {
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
    if (!this.large.has(value)) this.large.set(value, comparable(value));
    return this.large.get(value)!;
  }
}
