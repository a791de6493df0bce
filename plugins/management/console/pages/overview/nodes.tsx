import type { VNode } from 'preact';
import type { BrokerNode, Listener } from '../../api/types.js';
import { bytes, duration } from '../../format.js';
import { Badge, State } from '../../parts/labels.js';
import { Card, Problem } from '../../parts/layout.js';
import { type Column, Table } from '../../parts/table.js';

function stateOf(node: BrokerNode): string {
  if (!node.running) return 'down';
  if (node.being_drained) return 'drained';
  if (node.mem_alarm) return 'memory alarm';
  return node.disk_free_alarm ? 'disk alarm' : 'running';
}

function Listeners({ of }: { of: Listener[] }): VNode {
  return (
    <span class="badges">
      {of.map(({ protocol, ip_address, port }) => (
        <Badge key={port}>{`${protocol} ${ip_address}:${port}`}</Badge>
      ))}
    </span>
  );
}

export function Alarms({ nodes = [] }: { nodes?: BrokerNode[] }): VNode {
  const alarmed = nodes.filter((node) => node.mem_alarm || node.disk_free_alarm);
  return (
    <>
      {alarmed.map((node) => (
        <Problem key={node.name}>
          Publishers are blocked: node {node.name} has a {stateOf(node)}.
        </Problem>
      ))}
    </>
  );
}

export function Nodes({ nodes, listeners }: { nodes: BrokerNode[]; listeners: Listener[] }): VNode {
  const columns: Column<BrokerNode>[] = [
    { title: 'Name', kind: 'name', cell: (node) => node.name },
    { title: 'State', cell: (node) => <State of={stateOf(node)} /> },
    {
      title: 'Listeners',
      cell: ({ name }) => <Listeners of={listeners.filter(({ node }) => node === name)} />,
    },
    {
      title: 'Memory',
      kind: 'number',
      cell: (node) => bytes(node.mem_used) + (node.mem_limit ? ` of ${bytes(node.mem_limit)}` : ''),
    },
    { title: 'Disk free', kind: 'number', cell: (node) => bytes(node.disk_free) },
    { title: 'Uptime', kind: 'number', cell: ({ uptime }) => uptime && duration(uptime) },
  ];
  return (
    <Card title="Nodes">
      <Table columns={columns} rows={nodes} empty="There are no nodes." />
    </Card>
  );
}
