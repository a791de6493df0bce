import type { VNode } from 'preact';
import { change, path } from '../../api/client.js';
import type { Permission, TopicPermission } from '../../api/types.js';
import { useResource } from '../../api/use-resource.js';
import { Action, type Entries } from '../../parts/form.js';
import { Lookup, Text, VhostSelect } from '../../parts/inputs.js';
import { Link } from '../../parts/labels.js';
import { Card, Loaded } from '../../parts/layout.js';
import { Removal } from '../../parts/removal.js';
import { type Column, ShortTable } from '../../parts/table.js';

type Grant = Pick<Permission, 'user' | 'vhost'> & Partial<Permission & TopicPermission>;
type Setting = 'exchange' | 'configure' | 'write' | 'read';

const LABELS = { exchange: 'Exchange', configure: 'Configure', write: 'Write', read: 'Read' };

interface Kind {
  readonly noun: string;
  readonly title: string;
  readonly collection: string;
  readonly settings: readonly Setting[];
  readonly hint: string;
  readonly empty: string;
  readonly afterRevoking: string;
}

const ACCESS: Kind = {
  noun: 'permission',
  title: 'Permissions',
  collection: 'permissions',
  settings: ['configure', 'write', 'read'],
  hint: 'Regular expressions for the names of exchanges and queues. An empty one allows nothing.',
  empty: 'No access has been granted.',
  afterRevoking: 'The user will no longer be able to use this virtual host.',
};

const TOPICS: Kind = {
  noun: 'topic permission',
  title: 'Topic permissions',
  collection: 'topic-permissions',
  settings: ['exchange', 'write', 'read'],
  hint: 'Regular expressions for the routing keys that may be published and bound.',
  empty: 'Routing keys are not restricted.',
  afterRevoking: 'The user will be able to use any routing key on this exchange.',
};

interface GrantsProps {
  /** The path of the user or the vhost whose page this is. */
  of: string;
  holder: Partial<Grant>;
}

export function Permissions(props: GrantsProps): VNode {
  return <Grants kind={ACCESS} {...props} />;
}

export function TopicPermissions(props: GrantsProps): VNode {
  return <Grants kind={TOPICS} {...props} />;
}

function pathOf(kind: Kind, { vhost, user }: Grant): string {
  return path`${kind.collection}/${vhost}/${user}`;
}

function Grants({ kind, of, holder }: GrantsProps & { kind: Kind }): VNode {
  const columns: Column<Grant>[] = [
    holder.user === undefined
      ? { title: 'User', kind: 'name', cell: ({ user }) => <Link to="users" name={user} /> }
      : { title: 'Vhost', kind: 'name', cell: ({ vhost }) => <Link to="vhosts" name={vhost} /> },
    ...kind.settings.map((setting) => ({
      title: LABELS[setting],
      cell: (grant: Grant) => <code>{grant[setting]}</code>,
    })),
    {
      title: 'Actions',
      kind: 'buttons',
      cell: (grant) => (
        <>
          <Editor kind={kind} label="Edit" known={grant} />
          <Removal
            label="Revoke"
            what={`the ${kind.noun} of “${grant.user}” in “${grant.vhost}”`}
            target={pathOf(kind, grant) + (grant.exchange ? path`/${grant.exchange}` : '')}
            done="Permission revoked."
          >
            <p>{kind.afterRevoking}</p>
          </Removal>
        </>
      ),
    },
  ];
  return (
    <Card
      title={kind.title}
      actions={<Editor kind={kind} label={`Set ${kind.noun}`} known={holder} />}
    >
      <Loaded resource={useResource<Grant[]>(`${of}/${kind.collection}`, false)}>
        {(grants) => (
          <ShortTable
            columns={columns}
            rows={grants}
            identify={(grant) => [grant.user, grant.vhost, grant.exchange]}
            empty={kind.empty}
          />
        )}
      </Loaded>
    </Card>
  );
}

interface EditorProps {
  kind: Kind;
  label: string;
  known: Partial<Grant>;
}

function Editor({ kind, label, known }: EditorProps): VNode {
  // The exchange is part of what names a topic permission, so an edit cannot change it.
  const open = kind.settings.filter((name) => name !== 'exchange' || known.exchange === undefined);

  async function save(entries: Entries): Promise<string> {
    const grant = { user: entries.text('user'), vhost: entries.text('vhost'), ...known };
    const typed = Object.fromEntries(open.map((name) => [name, entries.text(name)]));
    await change('PUT', pathOf(kind, grant), { exchange: known.exchange, ...typed });
    return 'Permission set.';
  }

  return (
    <Action label={label} title={`Set ${kind.noun}`} submit="Save" run={save}>
      {known.user === undefined && <Lookup label="User" name="user" source="users" required />}
      {known.vhost === undefined && <VhostSelect />}
      <div class="row">
        {open.map((name) => (
          <Text
            key={name}
            label={LABELS[name]}
            name={name}
            initial={known[name] ?? (name === 'exchange' ? 'amq.topic' : '.*')}
            required={name === 'exchange'}
          />
        ))}
      </div>
      <p class="muted">{kind.hint}</p>
    </Action>
  );
}
