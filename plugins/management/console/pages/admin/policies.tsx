import type { VNode } from 'preact';
import { change, create, path } from '../../api/client.js';
import type { Policy } from '../../api/types.js';
import { useResource } from '../../api/use-resource.js';
import { VHOST } from '../../parts/columns.js';
import { FieldEditor, type Suggestions } from '../../parts/field-editor.js';
import { Action, type Entries } from '../../parts/form.js';
import { Select, Text, VhostSelect } from '../../parts/inputs.js';
import { FieldList } from '../../parts/labels.js';
import { Card, Loaded, Page } from '../../parts/layout.js';
import { Removal } from '../../parts/removal.js';
import { type Column, ShortTable } from '../../parts/table.js';
import { hasRole, type Role } from '../../state/session.js';
import { useListPath } from '../../state/vhosts.js';

interface Kind {
  readonly noun: string;
  readonly title: string;
  readonly collection: string;
  readonly editedBy: Role;
  readonly targets: readonly string[];
  readonly keys: Suggestions;
}

const CAPS: Kind = {
  noun: 'operator policy',
  title: 'Operator policies',
  collection: 'operator-policies',
  editedBy: 'administrator',
  targets: ['queues', 'classic_queues', 'quorum_queues'],
  keys: {
    'message-ttl': 'number',
    expires: 'number',
    'max-length': 'number',
    'max-length-bytes': 'number',
    'delivery-limit': 'number',
  },
};

const POLICIES: Kind = {
  noun: 'policy',
  title: 'User policies',
  collection: 'policies',
  editedBy: 'policymaker',
  targets: [...CAPS.targets, 'exchanges', 'all'],
  keys: {
    ...CAPS.keys,
    overflow: 'text',
    'dead-letter-exchange': 'text',
    'dead-letter-routing-key': 'text',
    'retry-delay': 'number',
    'alternate-exchange': 'text',
  },
};

const COLUMNS: Column<Policy>[] = [
  { title: 'Name', kind: 'name', cell: (policy) => policy.name },
  VHOST,
  { title: 'Pattern', cell: (policy) => <code>{policy.pattern}</code> },
  { title: 'Applies to', cell: (policy) => policy['apply-to'] },
  { title: 'Definition', cell: (policy) => <FieldList of={policy.definition} /> },
  { title: 'Priority', kind: 'number', cell: (policy) => policy.priority },
];

export function PolicyList(): VNode {
  return (
    <Page title="Policies">
      <Policies kind={POLICIES} />
      <Policies kind={CAPS} />
    </Page>
  );
}

function Policies({ kind }: { kind: Kind }): VNode {
  const editable = hasRole(kind.editedBy);
  const buttons = (policy: Policy): VNode => (
    <>
      <Editor kind={kind} policy={policy} />
      <Removal
        what={`${kind.noun} “${policy.name}”`}
        target={path`${kind.collection}/${policy.vhost}/${policy.name}`}
        done={`Policy ${policy.name} deleted.`}
      >
        <p>What it sets stops applying at once.</p>
      </Removal>
    </>
  );
  const actions: Column<Policy> = { title: 'Actions', kind: 'buttons', cell: buttons };
  return (
    <Card title={kind.title} actions={editable && <Editor kind={kind} />}>
      <Loaded resource={useResource<Policy[]>(useListPath(kind.collection))}>
        {(policies) => (
          <ShortTable
            columns={editable ? [...COLUMNS, actions] : COLUMNS}
            rows={policies}
            identify={(policy) => [policy.vhost, policy.name]}
            empty={`There is no ${kind.noun}.`}
          />
        )}
      </Loaded>
    </Card>
  );
}

function Editor({ kind, policy }: { kind: Kind; policy?: Policy }): VNode {
  async function save(entries: Entries): Promise<string> {
    const { vhost, name } = policy ?? { vhost: entries.text('vhost'), name: entries.text('name') };
    const target = path`${kind.collection}/${vhost}/${name}`;
    const body = {
      pattern: entries.text('pattern'),
      'apply-to': entries.text('target'),
      priority: Number(entries.text('priority')),
      definition: entries.fields('definition'),
    };
    await (policy ? change('PUT', target, body) : create(target, body));
    return `Policy ${name} saved.`;
  }

  return (
    <Action
      label={policy ? 'Edit' : `New ${kind.noun}`}
      title={policy && `Edit ${kind.noun} “${policy.name}”`}
      submit="Save"
      run={save}
    >
      {!policy && (
        <div class="row">
          <Text label="Name" name="name" required />
          <VhostSelect />
        </div>
      )}
      <Text
        label="Pattern"
        name="pattern"
        initial={policy?.pattern}
        hint="A regular expression for names. Of the policies that match, the highest priority wins."
      />
      <div class="row">
        <Select
          label="Apply to"
          name="target"
          options={[...new Set([policy?.['apply-to'] ?? 'queues', ...kind.targets])]}
        />
        <Text label="Priority" name="priority" type="number" initial={`${policy?.priority ?? 0}`} />
      </div>
      <FieldEditor
        label="Definition"
        name="definition"
        initial={policy?.definition}
        suggestions={kind.keys}
      />
    </Action>
  );
}
