import { STORAGE } from '../../kernel/registry/registries.js';
import type { BrokerNode } from '../node.js';

export interface Alarm {
  readonly type: 'resource_limit';
  readonly resource: 'memory' | 'disk' | 'other';
  readonly node: string;
  readonly reason: string;
}

export type Listener = Record<'node' | 'protocol' | 'interface', string> & { port: number };

/** What a node adds to the status of its cluster. */
export interface Report {
  readonly name: string;
  readonly version: string;
  readonly alarms: Alarm[];
  readonly listeners: Listener[];
  /** What is wrong with its storage. A node of an earlier release leaves it out. */
  readonly storageWarnings?: readonly string[];
}

export function alarmsOf({ kernel }: BrokerNode): Alarm[] {
  return kernel.flow.localAlarms.map((reason) => ({
    type: 'resource_limit',
    resource: (['memory', 'disk'] as const).find((word) => reason.includes(word)) ?? 'other',
    node: kernel.node.name,
    reason,
  }));
}

export function listenersOf({ kernel, listeners }: BrokerNode): Listener[] {
  return listeners.addresses.map(({ name, host, port }) => ({
    node: kernel.node.name,
    port,
    protocol: name.replace('/tls', '/ssl'),
    interface: host,
  }));
}

export function reportOf(node: BrokerNode): Report {
  const { name, version } = node.kernel.node;
  const { failure, warnings = [] } = node.kernel.registries.storage.get(STORAGE) ?? {};
  const storageWarnings = failure ? [failure, ...warnings] : warnings;
  return { name, version, alarms: alarmsOf(node), listeners: listenersOf(node), storageWarnings };
}
