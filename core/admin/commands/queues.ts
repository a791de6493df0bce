import type { Command } from '../../contracts/commands.js';
import { USAGE } from '../exit-statuses.js';
import type { VhostSettingsStore } from '../vhost-settings-store.js';

export function queueCommands(settings: VhostSettingsStore): Record<string, Command> {
  return {
    purge_queue: {
      usage: '[-p VHOST] QUEUE',
      description: 'Removes the ready messages of a queue',
      arity: [1, 1],
      async run({ vhost, args: [name] }) {
        await settings.vhost(vhost).queue(name!).backend.purge();
        return { banner: `Purging queue '${name}' in vhost '${vhost}' ...` };
      },
    },
    delete_queue: {
      usage: '[-p VHOST] [--if-empty] [--if-unused] QUEUE',
      description: 'Deletes a queue',
      arity: [1, 1],
      flags: { 'if-empty': 'boolean', 'if-unused': 'boolean', force: 'boolean' },
      async run({ vhost, args: [name], flags }) {
        const ifs = ['empty', 'unused'].filter((state) => flags[`if-${state}`]);
        const provided = ifs.map((state) => ` if queue is ${state}`).join(' and');
        const banner = `Deleting queue '${name}' on vhost '${vhost}'${provided} ...`;
        const target = settings.vhost(vhost);
        if (!target.queues.has(name!)) {
          return { banner, failure: { status: USAGE, reason: 'No such queue was found' } };
        }
        const conditions = {
          ifEmpty: flags['if-empty'] === true,
          ifUnused: flags['if-unused'] === true,
        };
        const ready = await target.deleteQueue(name!, conditions);
        return { banner, text: `Queue was successfully deleted with ${ready} ready messages` };
      },
    },
  };
}
