import type { LiveConnection } from './connection.js';

// Each of these says which of an operator's limits one more would break, in RabbitMQ's words.

export function connectionExcess({ kernel, user, vhost }: LiveConnection): string | undefined {
  const { connections } = kernel.node.limits;
  if (kernel.open.size >= connections) {
    return `connection refused: node connection limit (${connections}) is reached`;
  }
  const { maxConnections } = vhost.rules;
  const refused = `refused for user '${user.name}'`;
  if (vhost.connections.size >= maxConnections) {
    return `access to ${vhost.label} ${refused}: connection limit (${maxConnections}) is reached`;
  }
  const limit = kernel.access.limit(user, 'max-connections');
  if (limit === Infinity || kernel.of(user.name).length < limit) return undefined;
  return `connection ${refused}: user connection limit (${limit}) is reached`;
}

export function sessionExcess({ kernel, user }: LiveConnection): string | undefined {
  const limit = kernel.access.limit(user, 'max-channels');
  if (limit === Infinity) return undefined;
  const count = kernel.of(user.name).reduce((sum, { sessions }) => sum + sessions.size, 0);
  if (count < limit) return undefined;
  const channels = `number of channels opened for user '${user.name}'`;
  return `${channels} has reached the maximum allowed user limit of (${limit})`;
}
