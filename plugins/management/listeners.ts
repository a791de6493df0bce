import type { Address, PluginContext } from 'warrenmq';

/** RabbitMQ's name for the protocol of a listener, as in `amqp/ssl` or `http/prometheus`. */
function protocolOf({ name }: Address): string {
  const [protocol = name, tls] = name.split('/');
  const scheme = tls ? 'https' : 'http';
  if (protocol === 'http') return scheme;
  if (protocol === 'prometheus' || protocol.startsWith('web-')) return `${scheme}/${protocol}`;
  return tls ? `${protocol}/ssl` : protocol;
}

export type ListenerRow = {
  node: string;
  protocol: string;
  ip_address: string;
  port: number;
  tls: boolean;
};

export function listenerRow({ node }: Pick<PluginContext, 'node'>, address: Address): ListenerRow {
  const { name, host, port } = address;
  return {
    node: node.name,
    protocol: protocolOf(address),
    ip_address: host,
    port,
    tls: name.endsWith('/tls'),
  };
}

export function listeners(ctx: Pick<PluginContext, 'node' | 'host'>): ListenerRow[] {
  return ctx.host.addresses().map((address) => listenerRow(ctx, address));
}
