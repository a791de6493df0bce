import type { Command, CommandCall } from '../../contracts/commands.js';
import type { Operations } from '../../contracts/operations.js';
import type { JsonObject, VhostRow } from '../../contracts/rows.js';
import { parseJson } from '../input.js';
import { type Columns, tabulate } from './columns.js';

const VHOSTS: Columns<VhostRow> = {
  byDefault: 'name',
  plain: 'name description tags default_queue_type tracing cluster_state protected_from_deletion',
};

const describing = {
  usage: 'VHOST [--description TEXT] [--tags A,B] [--default-queue-type classic|quorum]',
  arity: [1, 1],
  flags: { description: 'string', tags: 'string', 'default-queue-type': 'string' },
} as const;

function metadataOf({ description, tags, ...flags }: CommandCall['flags']): JsonObject {
  return { description, tags, default_queue_type: flags['default-queue-type'] };
}

export function vhostCommands({ vhosts, vhostLimits }: Operations): Record<string, Command> {
  const protection = (on: boolean): Command => ({
    usage: 'VHOST',
    description: on ? 'Protects a vhost from deletion' : 'Lets a protected vhost be deleted again',
    arity: [1, 1],
    async run({ args: [name] }) {
      for (const vhost of vhosts.all(name))
        await vhosts.set(vhost.name, { protected_from_deletion: on });
      return { banner: `${on ? 'Protecting' : 'Unprotecting'} virtual host "${name}" ...` };
    },
  });
  return {
    list_vhosts: {
      usage: '[COLUMN...]',
      description: 'Lists vhosts',
      arity: [0, Infinity],
      run: async ({ args }) => ({
        banner: 'Listing vhosts ...',
        ...(await tabulate(vhosts, vhosts.all(), VHOSTS, args)),
      }),
    },
    add_vhost: {
      ...describing,
      description: 'Creates a vhost, unless it exists',
      async run({ args: [name], flags }) {
        await vhosts.set(name!, metadataOf(flags));
        return { banner: `Adding vhost "${name}" ...` };
      },
    },
    update_vhost_metadata: {
      ...describing,
      description: 'Changes the description, the tags or the default queue type of a vhost',
      async run({ args: [name], flags }) {
        for (const existing of vhosts.all(name)) await vhosts.set(existing.name, metadataOf(flags));
        return { banner: `Updating metadata of vhost "${name}" ...` };
      },
    },
    delete_vhost: {
      usage: 'VHOST',
      description: 'Deletes a vhost with all that is in it, and closes its connections',
      arity: [1, 1],
      async run({ args: [name] }) {
        await vhosts.delete(name!);
        return { banner: `Deleting vhost "${name}" ...` };
      },
    },
    enable_vhost_protection_from_deletion: protection(true),
    disable_vhost_protection_from_deletion: protection(false),
    set_vhost_limits: {
      usage: '[-p VHOST] JSON',
      description: 'Sets max-connections or max-queues; a negative limit is none',
      arity: [1, 1],
      async run({ vhost, args: [json] }) {
        await vhostLimits.set(vhost, parseJson(json!, 'the definition'));
        return { banner: `Setting vhost limits to "${json}" for vhost "${vhost}" ...` };
      },
    },
    clear_vhost_limits: {
      usage: '[-p VHOST]',
      description: 'Clears the limits of a vhost',
      async run({ vhost }) {
        await vhostLimits.clear(vhost);
        return { banner: `Clearing vhost "${vhost}" limits ...` };
      },
    },
    list_vhost_limits: {
      usage: '[-p VHOST | --global]',
      description: 'Shows the limits of a vhost, or of all',
      flags: { global: 'boolean' },
      run({ vhost, flags }) {
        if (!flags.global) {
          const data = vhostLimits.get(vhost);
          return {
            banner: `Listing limits for vhost "${vhost}" ...`,
            text: JSON.stringify(data),
            data,
          };
        }
        const rows = [...vhosts.all()]
          .map(({ name }) => ({ vhost: name, limits: JSON.stringify(vhostLimits.get(name)) }))
          .filter(({ limits }) => limits !== '{}');
        return { banner: 'Listing limits for all vhosts ...', columns: ['vhost', 'limits'], rows };
      },
    },
  };
}
