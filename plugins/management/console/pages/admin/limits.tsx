import type { VNode } from 'preact';
import { change, read } from '../../api/client.js';
import { withEdits } from '../../api/edits.js';
import { numberOf } from '../../api/json.js';
import { useResource } from '../../api/use-resource.js';
import { count } from '../../format.js';
import { Edit } from '../../parts/edit.js';
import type { Entries } from '../../parts/form.js';
import { Text } from '../../parts/inputs.js';
import { Card, Facts } from '../../parts/layout.js';

interface LimitsProps {
  /** The path that lists the limits of one user or vhost. */
  of: string;
  names: readonly string[];
}

type Values = Record<string, number | bigint | undefined>;

export function Limits({ of, names }: LimitsProps): VNode {
  const { data } = useResource<{ value: Values }[]>(of, false);
  const limits = data?.[0]?.value ?? {};

  async function save(entries: Entries, shown: Values): Promise<string> {
    const current = (await read<{ value: Values }[]>(of))[0]?.value ?? {};
    const typed = names.map((name) => [
      name,
      entries.text(name) ? numberOf(entries.text(name)) : undefined,
    ]);
    const wanted = withEdits(current, shown, Object.fromEntries(typed));
    for (const name of names) {
      const value = wanted[name];
      if (value === current[name]) continue;
      if (value === undefined) await change('DELETE', `${of}/${name}`);
      else await change('PUT', `${of}/${name}`, { value });
    }
    return 'Limits saved.';
  }

  const actions = data && (
    <Edit label="Set limits" subject={limits} save={save}>
      {(shown) => (
        <>
          {names.map((name) => (
            <Text
              key={name}
              label={name}
              name={name}
              type="number"
              initial={shown[name]?.toString()}
            />
          ))}
          <p class="muted">Leave one empty for no limit. What is open already stays open.</p>
        </>
      )}
    </Edit>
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
