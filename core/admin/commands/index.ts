import type { Command } from '../../contracts/commands.js';
import type { NodeOperations } from '../operations.js';
import { connectionCommands } from './connections.js';
import { definitionCommands } from './definitions.js';
import { listingCommands } from './listings.js';
import { parameterCommands } from './parameters.js';
import { queueCommands } from './queues.js';
import { routeCommands } from './routes.js';
import { vhostCommands } from './vhosts.js';

/** The commands that every broker has, with the arguments and the output of `rabbitmqctl`. */
export function operatorCommands(operations: NodeOperations): Record<string, Command> {
  return {
    ...listingCommands(operations),
    ...queueCommands(operations.book),
    ...routeCommands(operations.book),
    ...connectionCommands(operations),
    ...vhostCommands(operations),
    ...parameterCommands(operations),
    ...definitionCommands(operations),
  };
}
