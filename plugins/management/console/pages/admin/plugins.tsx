import type { VNode } from 'preact';
import type { FaultSummary } from 'warrenmq';
import { change, path } from '../../api/client.js';
import { useResource } from '../../api/use-resource.js';
import { moment, plural } from '../../format.js';
import { Action } from '../../parts/form.js';
import { Badge, State } from '../../parts/labels.js';
import { Card, Loaded, Page, Problem } from '../../parts/layout.js';
import { type Column, Table } from '../../parts/table.js';
import { href } from '../../state/route.js';

interface Plugin {
  name: string;
  description?: string;
  enabled: 'explicitly' | 'implicitly' | 'no';
  running: boolean;
  fixed: boolean;
  faults?: FaultSummary;
  failing_parameters?: {
    count: number;
    first: Record<'vhost' | 'component' | 'name' | 'error', string>;
  };
  failing_jobs?: { count: number; first: Record<'name' | 'node' | 'error', string> };
}

function stateOf({ running, enabled }: Plugin): string {
  if (running) return 'running';
  return enabled === 'no' ? 'off' : 'not running';
}

const COLUMNS: Column<Plugin>[] = [
  { title: 'Name', kind: 'name', cell: (plugin) => plugin.name },
  { title: 'Description', cell: (plugin) => plugin.description },
  { title: 'State', cell: (plugin) => <State of={stateOf(plugin)} /> },
  { title: 'Actions', kind: 'buttons', cell: (plugin) => <Switch plugin={plugin} /> },
];

export function PluginList(): VNode {
  return (
    <Page title="Plugins">
      <Loaded resource={useResource<Plugin[]>('plugins')}>
        {(plugins) => (
          <>
            {plugins.map((plugin) => (
              <Trouble key={plugin.name} plugin={plugin} />
            ))}
            <Plugins title="Optional" plugins={plugins.filter((plugin) => !plugin.fixed)} />
            <Plugins title="Always on" plugins={plugins.filter((plugin) => plugin.fixed)} />
          </>
        )}
      </Loaded>
    </Page>
  );
}

function Trouble({ plugin }: { plugin: Plugin }): VNode {
  const { name, faults, failing_parameters: failing, failing_jobs: jobs } = plugin;
  return (
    <>
      {failing && (
        <Problem>
          <strong>{name}</strong> has{' '}
          <a href={`${href('x-parameters')}?filter=failed`}>
            {plural(failing.count, 'failing parameter')}
          </a>
          . “{failing.first.name}” in vhost {failing.first.vhost}: {failing.first.error}
        </Problem>
      )}
      {jobs && (
        <Problem>
          <strong>{name}</strong> has {plural(jobs.count, 'failing job')}. “{jobs.first.name}” on
          node {jobs.first.node}: {jobs.first.error}
        </Problem>
      )}
      {faults && (
        <Problem>
          <strong>{name}</strong> has had {plural(faults.count, 'fault')}. The last, at{' '}
          {moment(faults.last.time)}: {faults.last.message}
        </Problem>
      )}
    </>
  );
}

function Plugins({ title, plugins }: { title: string; plugins: Plugin[] }): VNode {
  return (
    <Card title={title}>
      <Table columns={COLUMNS} rows={plugins} empty="None." />
    </Card>
  );
}

function consequence({ enabled }: Plugin): string {
  if (enabled === 'no') return 'It starts at once, with any plugin that it needs.';
  return (
    'It stops at once, with any plugin that needs it. Its connections are closed, and their ' +
    'exclusive queues deleted. What it has stored is kept until it is enabled again.'
  );
}

function Switch({ plugin }: { plugin: Plugin }): VNode {
  if (plugin.fixed) return <Badge>set in the config</Badge>;
  if (plugin.name === 'management') return <Badge>serves this console</Badge>;
  const enabled = plugin.enabled === 'no';
  const verb = enabled ? 'Enable' : 'Disable';

  async function run(): Promise<string> {
    const target = path`plugins/${plugin.name}`;
    const outcome = await change<Record<'added' | 'removed' | 'warnings', string[]>>(
      'PUT',
      target,
      { enabled },
    );
    const names = enabled ? outcome.added : outcome.removed;
    const done = `${verb}d ${names.join(', ') || plugin.name}.`;
    return [done, ...outcome.warnings.map((warning) => `Warning: ${warning}.`)].join(' ');
  }

  return (
    <Action
      label={verb}
      title={`${verb} ${plugin.name}?`}
      kind={enabled ? undefined : 'danger'}
      run={run}
    >
      <p>{consequence(plugin)}</p>
    </Action>
  );
}
