import type { Command } from '../../contracts/commands.js';
import { BrokerError } from '../../message/errors.js';
import { parseSize, shareOfMemory } from '../config/watermark.js';
import type { Alarms } from './alarms.js';

function size(text: string): number {
  const bytes = parseSize(text);
  if (!Number.isNaN(bytes)) return bytes;
  throw new BrokerError('bad-usage', `'${text}' is not a size, such as 2GiB or 50MB`);
}

function share(text: string, max: number): number {
  if (/^\d*\.?\d+$/.test(text) && Number(text) <= max) return shareOfMemory(Number(text));
  throw new BrokerError('bad-usage', `'${text}' is not a share of the memory, such as 0.6`);
}

/** Whether the value is preceded by this word, which is the only one that may precede it. */
function qualified(args: readonly string[], word: string): boolean {
  if (args.length === 1 || args[0] === word) return args.length > 1;
  throw new BrokerError('bad-usage', `expected '${word}', not '${args[0]}'`);
}

/** As in `rabbitmqctl`, these last until the node stops. */
export function alarmCommands(alarms: Alarms): Record<string, Command> {
  return {
    set_vm_memory_high_watermark: {
      usage: 'FRACTION | absolute SIZE',
      description: 'Sets the memory use at which publishers are blocked, until the node stops',
      arity: [1, 2],
      async run({ args }) {
        const value = args.at(-1)!;
        alarms.limits.memory = qualified(args, 'absolute') ? size(value) : share(value, 1);
        await alarms.check();
        return { banner: `Setting memory threshold to ${alarms.limits.memory} bytes ...` };
      },
    },
    set_disk_free_limit: {
      usage: 'SIZE | mem_relative FRACTION',
      description: 'Sets the free disk space at which publishers are blocked, until the node stops',
      arity: [1, 2],
      async run({ args }) {
        const value = args.at(-1)!;
        alarms.limits.disk = qualified(args, 'mem_relative') ? share(value, Infinity) : size(value);
        await alarms.check();
        return { banner: `Setting disk free limit to ${alarms.limits.disk} bytes ...` };
      },
    },
  };
}
