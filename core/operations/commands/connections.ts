import { forEachPaced } from '../../collections/paced.js';
import type { Command } from '../../contracts/commands.js';
import type { Operations } from '../../contracts/operations.js';
import type { Connection } from '../../contracts/session.js';
import { BrokerError } from '../../model/errors.js';
import { pidOf } from './columns.js';

function closeEach(connections: readonly Connection[], reason: string): Promise<void> {
  const error = new BrokerError('connection-forced', reason);
  return forEachPaced(connections, (connection) => void connection.close(error));
}

export function connectionCommands({ connections }: Operations): Record<string, Command> {
  return {
    close_connection: {
      usage: 'PID REASON',
      description: 'Closes the connection whose pid, or name, list_connections shows',
      arity: [2, 2],
      async run({ args: [name, reason] }) {
        const banner = `Closing connection ${name}, reason: ${reason}...`;
        const chosen = [...connections.all()].filter((one) =>
          [one.name, pidOf(one.name)].includes(name!),
        );
        // As in RabbitMQ, it is no failure if the connection has gone since it was listed.
        if (chosen.length === 0 && !/^<.*>$/.test(name!)) {
          throw new BrokerError('precondition-failed', `no connection '${name}'`);
        }
        await closeEach(chosen, reason!);
        return { banner };
      },
    },
    close_all_connections: {
      usage: '[-p VHOST | --global] [--limit N] REASON',
      description: 'Closes the connections of a vhost, or of all',
      arity: [1, 1],
      flags: { global: 'boolean', limit: 'string' },
      async run({ vhost, args: [reason], flags }) {
        const limit = Number(flags.limit ?? 0);
        if (!Number.isInteger(limit) || limit < 0) {
          throw new BrokerError('bad-usage', `--limit takes a count, not '${flags.limit}'`);
        }
        const chosen = [...connections.all(flags.global ? undefined : vhost)].slice(
          0,
          limit || undefined,
        );
        await closeEach(chosen, reason!);
        const where = flags.global ? 'across all vhosts' : `in vhost ${vhost}`;
        return {
          banner: `Closing all connections ${where}, reason: ${reason}...`,
          text: `Closed ${chosen.length} connections`,
        };
      },
    },
    close_all_user_connections: {
      usage: 'USER REASON',
      description: 'Closes the connections of a user',
      arity: [2, 2],
      async run({ args: [name, reason] }) {
        await closeEach(
          [...connections.all()].filter(({ user }) => user.name === name),
          reason!,
        );
        return { banner: `Closing connections of user ${name}, reason: ${reason}...` };
      },
    },
  };
}
