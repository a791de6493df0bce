#!/usr/bin/env node
import { Option } from 'commander';
import type { CommandResult } from '../contracts/commands.js';
import { askNode } from '../host/control.js';
import { printable } from '../host/logger.js';
import { BrokerError } from '../model/errors.js';
import { withLocalSide } from './local-side.js';
import { type OutputFlags, outputLines } from './output.js';
import { createProgram, type NodeFlags, run, statuses, UNAVAILABLE } from './program.js';
import { askRemote, type RemoteFlags, withRemoteFlags } from './remote.js';
import { settle } from './settings.js';
import { parseSeconds, withTimeout } from './timeout.js';

interface Flags extends NodeFlags, OutputFlags, RemoteFlags {
  readonly timeout?: number;
}

/** Commander drops a `--`, but the node needs it to tell a password like `-x` from a flag. */
function withSeparator(words: readonly string[]): readonly string[] {
  const at = process.argv.indexOf('--');
  if (at < 0 || words.includes('--')) return words;
  return words.toSpliced(words.length - (process.argv.length - at - 1), 0, '--');
}

async function ask(argv: readonly string[], flags: Flags): Promise<CommandResult> {
  if (flags.url !== undefined) return askRemote(argv, flags);
  const { data } = await settle(flags);
  const answer = await askNode<CommandResult>(data, { ask: 'command', argv });
  if (!answer) throw new BrokerError('unavailable', `no node is running in ${data}`);
  return answer.result ?? {};
}

function show(result: CommandResult, flags: Flags): void {
  const lines = outputLines(result, flags);
  if (lines.length > 0) console.log(lines.join('\n'));
  if (!result.failure) return;
  console.error(`Error: ${printable(result.failure.reason)}`);
  process.exitCode = result.failure.status;
}

const program = createProgram('warrenctl', "Runs a command in a node; 'help' lists its commands.")
  .argument('[command...]')
  .option('-c, --config <file>', "the node's config, if that names its data directory")
  .option('-q, --quiet', 'leave out the banner')
  .option('-s, --silent', 'leave out the banner and the table headers')
  .option('-t, --timeout <seconds>', 'how long to wait for the answer', parseSeconds)
  .option('--no-table-headers', 'leave out the table headers')
  .addOption(new Option('--formatter <name>').choices(['table', 'json']).default('table'))
  .allowUnknownOption()
  .action(async (words: string[], flags: Flags) => {
    const result = await withLocalSide(withSeparator(words), (argv) =>
      withTimeout(argv, flags.timeout, ask(argv, flags)),
    );
    show(result, flags);
  });

// As with rabbitmqctl, a request that the node refuses ends with status 69.
await run(withRemoteFlags(program), { ...statuses, 'precondition-failed': UNAVAILABLE });
