import { parseArgs } from 'node:util';
import type { Command, CommandResult } from '../contracts/commands.js';
import type { Registry } from '../kernel/registries.js';
import { BrokerError } from '../model/errors.js';
import { suggestion } from './validation.js';

const synopsis = (name: string, { usage }: Command): string => (usage ? `${name} ${usage}` : name);

function help(commands: Registry<Command>, topic: string | undefined): CommandResult {
  const names = topic !== undefined && commands.get(topic) ? [topic] : commands.names();
  const lines = names.sort().map((name) => {
    const command = commands.get(name)!;
    return `  ${synopsis(name, command)}\n      ${command.description}`;
  });
  return { text: ['Commands of the running node:', ...lines].join('\n'), data: names };
}

/** Joins each flag to its value, which `parseArgs` would refuse if it began with a dash, as -1 does. */
function joined(argv: readonly string[], { flags = {} }: Command): string[] {
  const rest = [...argv];
  const words: string[] = [];
  while (rest.length > 0 && rest[0] !== '--') {
    const word = rest.shift()!;
    const takesValue =
      word.startsWith('--') && flags[word.slice(2)] === 'string' && rest.length > 0;
    words.push(takesValue ? `${word}=${rest.shift()}` : word);
  }
  return [...words, ...rest];
}

/** Runs a command line of `warrenctl`, whose own flags have been taken out. */
export async function runCommand(
  commands: Registry<Command>,
  argv: readonly string[],
): Promise<CommandResult> {
  const vhost = { type: 'string', short: 'p' } as const;
  const loose = parseArgs({ args: [...argv], options: { vhost }, strict: false });
  const [name = 'help', topic] = loose.positionals;
  if (name === 'help') return help(commands, topic);
  const command = commands.get(name);
  if (!command) {
    const hint = suggestion(name, commands.names()) || "; 'warrenctl help' lists the commands";
    throw new BrokerError('bad-usage', `unknown command '${name}'${hint}`);
  }
  const misused = (reason: string): BrokerError =>
    new BrokerError('bad-usage', `${reason}\nUsage: warrenctl ${synopsis(name, command)}`);

  const own = Object.entries(command.flags ?? {}).map(([flag, type]) => [flag, { type }]);
  const options = { ...Object.fromEntries(own), vhost };
  let parsed: { values: Record<string, unknown>; positionals: string[] };
  try {
    parsed = parseArgs({ args: joined(argv, command), options, allowPositionals: true });
  } catch (error) {
    throw misused(BrokerError.from(error).message);
  }
  const args = parsed.positionals.slice(1);
  const [fewest, most] = command.arity ?? [0, 0];
  if (args.length < fewest) throw misused('not enough arguments');
  if (args.length > most) throw misused('too many arguments');
  const flags = parsed.values as Record<string, string | boolean>;
  return command.run({ args, vhost: String(flags.vhost ?? '/'), flags });
}
