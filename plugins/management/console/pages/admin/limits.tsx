import type { VNode } from 'preact';
import { change } from '../../api/client.js';
import { useResource } from '../../api/use-resource.js';
import { count } from '../../format.js';
import { Action, type Entries } from '../../parts/form.js';
import { Text } from '../../parts/inputs.js';
import { Card, Facts } from '../../parts/layout.js';

interface LimitsProps {
  /** The path that lists the limits of one user or vhost. */
  of: string;
  names: readonly string[];
}

export function Limits({ of, names }: LimitsProps): VNode {
  const { data } = useResource<{ value: Record<string, number> }[]>(of, false);
  const limits = data?.[0]?.value ?? {};

  async function save(entries: Entries): Promise<string> {
    for (const name of names) {
      const text = entries.text(name);
      if (text !== '') await change('PUT', `${of}/${name}`, { value: Number(text) });
      else if (name in limits) await change('DELETE', `${of}/${name}`);
    }
    return 'Limits saved.';
  }

  const actions = data && (
    <Action label="Set limits" submit="Save" run={save}>
      {names.map((name) => (
        <Text
          key={name}
          label={name}
          name={name}
          type="number"
          initial={limits[name]?.toString()}
        />
      ))}
      <p class="muted">Leave one empty for no limit. What is open already stays open.</p>
    </Action>
  );
  const shown = names.map((name) => [
    name,
    (limits[name] ?? -1) < 0 ? 'none' : count(limits[name]),
  ]);
  return (
    <Card title="Limits" actions={actions}>
      <Facts of={Object.fromEntries(shown)} />
    </Card>
  );
}
