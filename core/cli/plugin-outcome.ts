import type { SwitchOutcome } from '../contracts/host.js';

function listed(what: string, names: readonly string[]): string[] {
  if (names.length === 0) return [];
  const lines = names.toSorted().map((name) => `  ${name}`);
  return [`The following plugins have been ${what}:`, ...lines];
}

/** What `enable`, `disable` and `set` have done, in the words of rabbitmq-plugins. */
export function outcomeLines(outcome: SwitchOutcome, node: string, live: boolean): string[] {
  const { enabled, added, removed } = outcome;
  const lines = [...listed('configured', enabled), `Applying plugin configuration to ${node}...`];
  if (added.length + removed.length === 0) return [...lines, 'Plugin configuration unchanged.'];
  lines.push(...listed('enabled', added), ...listed('disabled', removed), '');
  if (!live) {
    const offline = 'Offline change; changes will take effect at broker restart.';
    return [...lines, `set ${enabled.length} plugins.`, offline];
  }
  const counts = Object.entries({ started: added, stopped: removed })
    .filter(([, names]) => names.length > 0)
    .map(([done, names]) => `${done} ${names.length} plugins`);
  return [...lines, `${counts.join(' and ')}.`];
}

/** The same for `--formatter json`. */
export function outcomeJson({ enabled, added, removed }: SwitchOutcome, live: boolean): object {
  const changes = { set: enabled, enabled: added, disabled: removed };
  return live
    ? { mode: 'online', ...changes, started: added, stopped: removed }
    : { mode: 'offline', ...changes };
}
