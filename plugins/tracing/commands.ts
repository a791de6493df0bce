import {
  BrokerError,
  type Command,
  type CommandCall,
  type CommandResult,
  type PluginContext,
  type Vhost,
} from 'warrenmq';
import { type FileOptions, fileOptions } from './options.js';
import type { Tracer } from './tracer.js';

type FindVhost = (name: string) => Vhost;

const eventColumns = [
  'number',
  'time',
  'event',
  'life',
  'exchange',
  'routing_key',
  'queues',
  'user',
  'reason',
  'message_id',
  'correlation_id',
  'traceparent',
];

export function addCommands(ctx: PluginContext, tracer: Tracer): void {
  const find: FindVhost = (name) => {
    const vhost = ctx.vhosts.get(name);
    if (!vhost) throw new BrokerError('not-found', `vhost ${name} not found`);
    return vhost;
  };
  ctx.command('trace_on', switchCommand(tracer, find, true));
  ctx.command('trace_off', switchCommand(tracer, find, false));
  ctx.command('list_trace_events', eventsCommand(tracer, find));
  ctx.command('add_trace', addCommand(tracer, find));
  ctx.command('delete_trace', deleteCommand(tracer));
  ctx.command('list_traces', listCommand(tracer));
}

function switchCommand(tracer: Tracer, find: FindVhost, on: boolean): Command {
  return {
    usage: '[-p VHOST]',
    description: `${on ? 'Starts' : 'Stops'} the firehose of a vhost`,
    async run({ vhost }): Promise<CommandResult> {
      await tracer.switchFirehose(find(vhost), on);
      return {
        banner: `${on ? 'Starting' : 'Stopping'} tracing for vhost "${vhost}" ...`,
        text: `Trace ${on ? 'enabled' : 'disabled'} for vhost ${vhost}`,
      };
    },
  };
}

export function eventsCommand(tracer: Tracer, find: FindVhost): Command {
  return {
    usage: '[-p VHOST] [ID] [--after NUMBER]',
    description: 'Lists the latest events of a traced vhost, or those of one message',
    arity: [0, 1],
    flags: { after: 'string' },
    run({ args: [id], vhost, flags }): CommandResult {
      const after = Number(flags.after ?? 0);
      if (Number.isNaN(after)) {
        throw new BrokerError('precondition-failed', '--after takes the number of an event');
      }
      const rows = tracer.history.find(find(vhost), { id, after }).map((moment) => {
        const fields: Record<string, unknown> = { ...moment, time: new Date(moment.time).toJSON() };
        return Object.fromEntries(eventColumns.map((column) => [column, fields[column] ?? '']));
      });
      return { banner: `Listing trace events for vhost ${vhost} ...`, columns: eventColumns, rows };
    },
  };
}

function addCommand(tracer: Tracer, find: FindVhost): Command {
  return {
    usage:
      '[-p VHOST] NAME [--format text|json] [--pattern PATTERN] [--max-payload-bytes N] ' +
      '[--max-file-bytes N] [--keep N]',
    description: "Starts to write a vhost's events to a file",
    arity: [1, 1],
    flags: {
      format: 'string',
      pattern: 'string',
      'max-payload-bytes': 'string',
      'max-file-bytes': 'string',
      keep: 'string',
    },
    async run(call): Promise<CommandResult> {
      const { path } = await tracer.addFile(find(call.vhost), fileOptionsOf(call));
      return { banner: `Adding trace "${call.args[0]}" ...`, text: path, data: { path } };
    },
  };
}

function fileOptionsOf({ args: [name], vhost, flags }: CommandCall): FileOptions {
  const number = (flag: string): number | undefined =>
    flags[flag] === undefined ? undefined : Number(flags[flag]);
  const { data, error } = fileOptions.safeParse({
    name,
    vhost,
    format: flags.format,
    pattern: flags.pattern,
    maxPayloadBytes: number('max-payload-bytes'),
    maxFileBytes: number('max-file-bytes'),
    keep: number('keep'),
  });
  if (data) return data;
  const faults = error.issues.map(({ path, message }) => `${path.join('.')}: ${message}`);
  throw new BrokerError('precondition-failed', faults.join('; '));
}

function deleteCommand(tracer: Tracer): Command {
  return {
    usage: 'NAME',
    description: 'Stops writing a trace file, and leaves what it has written',
    arity: [1, 1],
    async run({ args: [name] }): Promise<CommandResult> {
      await tracer.deleteFile(name!);
      return { banner: `Deleting trace "${name}" ...` };
    },
  };
}

function listCommand(tracer: Tracer): Command {
  return {
    description: 'Lists the trace files of all vhosts',
    run(): CommandResult {
      const rows = [...tracer.files.values()].map(({ options, path, skipped }) => {
        const { name, vhost, format, pattern } = options;
        return { name, vhost, format, pattern, skipped, path };
      });
      const columns = ['name', 'vhost', 'format', 'pattern', 'skipped', 'path'];
      return { banner: 'Listing traces ...', columns, rows };
    },
  };
}
