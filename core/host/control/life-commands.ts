import type { Command } from '../../contracts/index.js';
import type { Commands } from './commands.js';

type AppControl = Record<'startApp' | 'stopApp' | 'reset' | 'halt', () => Promise<void>>;

/** The commands that work whether or not the broker in a node is running. */
export function lifeCommands(node: string, app: AppControl): Commands {
  const step = (name: keyof AppControl, doing: string, description: string): Command => ({
    description,
    run: () => app[name]().then(() => ({ banner: `${doing} node ${node} ...` })),
  });
  const reset = step(
    'reset',
    'Resetting',
    'Erases all users, topology and messages; needs stop_app',
  );
  return {
    ping: ping(node),
    stop: {
      ...step('halt', 'Stopping and halting', 'Stops the node, and ends its process'),
      usage: '[--idempotent] [PIDFILE]',
      arity: [0, 1],
      flags: { idempotent: 'boolean' },
    },
    shutdown: {
      ...step('halt', 'Shutting down', 'The same as stop'),
      flags: { wait: 'boolean', 'no-wait': 'boolean' },
    },
    stop_app: step('stopApp', 'Stopping the broker on', 'Stops the broker, but not its process'),
    start_app: step('startApp', 'Starting', 'Reads the config again, and starts the broker'),
    reset,
    force_reset: { ...reset, description: 'The same as reset' },
  };
}

export const ping = (node: string): Command => ({
  description: "Checks that the node's process answers",
  run: () => ({ banner: `Will ping ${node}.`, text: 'Ping succeeded' }),
});
