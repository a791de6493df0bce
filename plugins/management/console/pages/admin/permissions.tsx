import type { VNode } from 'preact';
import type { PermissionRow, TopicPermissionRow } from 'warrenmq';
import { change, find, path } from '../../api/client.js';
import { changedMeanwhile, deletedMeanwhile, withEdits } from '../../api/edits.js';
import { useResource } from '../../api/use-resource.js';
import { Edit } from '../../parts/edit.js';
import { AsTyped, type Entries } from '../../parts/form.js';
import { Lookup, Text, VhostSelect } from '../../parts/inputs.js';
import { Link } from '../../parts/labels.js';
import { Card, Loaded } from '../../parts/layout.js';
import { Removal } from '../../parts/removal.js';
import { type Column, ShortTable } from '../../parts/table.js';

type Grant = Pick<PermissionRow, 'user' | 'vhost'> & Partial<PermissionRow & TopicPermissionRow>;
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

export function Permissions(props: GrantsProps): VNode[] {
  return [ACCESS, TOPICS].map((kind) => <Grants key={kind.noun} kind={kind} {...props} />);
}

function pathOf(kind: Kind, { vhost, user }: Grant): string {
  return path`${kind.collection}/${vhost}/${user}`;
}

function pathToRevoke(kind: Kind, grant: Grant): string {
  if (grant.exchange === undefined) return pathOf(kind, grant);
  // Without its last segment, the path would lift the user's restrictions on every exchange.
  if (grant.exchange === '') throw new Error('A path cannot name this exchange. Use warrenctl.');
  return pathOf(kind, grant) + path`/${grant.exchange}`;
}

function Grants({ kind, of, holder }: GrantsProps & { kind: Kind }): VNode {
  const resource = useResource<Grant[]>(`${of}/${kind.collection}`, false);
  const { data } = resource;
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
          <Editor kind={kind} label="Edit" known={grant} grants={[grant]} />
          <Removal
            label="Revoke"
            what={`the ${kind.noun} of “${grant.user}” in “${grant.vhost}”`}
            target={() => pathToRevoke(kind, grant)}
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
      actions={
        data && <Editor kind={kind} label={`Set ${kind.noun}`} known={holder} grants={data} />
      }
    >
      <Loaded resource={resource}>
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
  /** What the form need not ask for, of the user, the vhost and the exchange. */
  known: Partial<Grant>;
  /** The grants on the page. If the form names one of them, it starts from that one's rights. */
  grants: readonly Grant[];
}

function matching(grants: readonly Grant[], { user, vhost, exchange }: Grant): Grant | undefined {
  return grants.find(
    (one) => one.user === user && one.vhost === vhost && one.exchange === exchange,
  );
}

function Editor({ kind, label, known, grants }: EditorProps): VNode {
  const rights = kind.settings.filter((name) => name !== 'exchange');
  // The exchange is part of what names a topic permission, so an edit cannot change it.
  const asksExchange = kind.settings.includes('exchange') && known.exchange === undefined;
  const namedIn = (entries: Entries): Grant => ({
    user: known.user ?? entries.text('user'),
    vhost: known.vhost ?? entries.text('vhost'),
    exchange: asksExchange ? entries.text('exchange') : known.exchange,
  });

  async function save(entries: Entries, shownGrants: readonly Grant[]): Promise<string> {
    const named = namedIn(entries);
    const target = pathOf(kind, named);
    const shown = matching(shownGrants, named);
    const current = matching([(await find<Grant | Grant[]>(target)) ?? []].flat(), named);
    if (shown && !current) throw deletedMeanwhile();
    if (current && !shown) throw changedMeanwhile(`this ${kind.noun}`);
    const typed = {
      ...named,
      ...Object.fromEntries(rights.map((name) => [name, entries.text(name)])),
    };
    await change('PUT', target, current && shown ? withEdits(current, shown, typed) : typed);
    return 'Permission set.';
  }

  const inputs = (shown?: Grant): VNode => (
    <>
      <div class="row">
        {rights.map((name) => (
          <Text key={name} label={LABELS[name]} name={name} initial={shown?.[name] ?? '.*'} />
        ))}
      </div>
      <p class="muted">
        {kind.hint} {shown && `This replaces the ${kind.noun} that “${shown.user}” has now.`}
      </p>
    </>
  );
  return (
    <Edit label={label} title={`Set ${kind.noun}`} subject={grants} save={save}>
      {(shownGrants) => (
        <>
          {known.user === undefined && <Lookup label="User" name="user" source="users" required />}
          {known.vhost === undefined && <VhostSelect />}
          {asksExchange && <Text label="Exchange" name="exchange" initial="amq.topic" required />}
          <AsTyped>{(entries) => inputs(matching(shownGrants, namedIn(entries)))}</AsTyped>
        </>
      )}
    </Edit>
  );
}
