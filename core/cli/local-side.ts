import { writeFile } from 'node:fs/promises';
import { buffer } from 'node:stream/consumers';
import type { CommandResult } from '../contracts/commands.js';
import { wordsOf } from '../host/commands.js';
import { readText } from '../host/text-file.js';
import { BrokerError } from '../model/errors.js';

export type Ask = (argv: readonly string[]) => Promise<CommandResult>;

/** The commands whose last argument is a password, with the number that come before it. */
const TAKE_PASSWORD = new Map([
  ['add_user', 1],
  ['change_password', 1],
  ['authenticate_user', 1],
  ['hash_password', 0],
]);

async function readInput(): Promise<string> {
  return new TextDecoder('utf-8', { fatal: true }).decode(await buffer(process.stdin));
}

/** What is piped in. A terminal is not read, as it would show the secrets that are typed. */
export async function readLines(): Promise<string[]> {
  return process.stdin.isTTY ? [] : (await readInput()).split(/\r?\n/);
}

const failedOn =
  (file: string) =>
  (cause: Error): never => {
    throw new BrokerError('bad-usage', `${file}: ${cause.message}`, { cause });
  };

/**
 * Runs a command line, and does the part of it that needs the operator's own files or standard
 * input. The node may be another user's, or on another machine.
 */
export async function withLocalSide(argv: readonly string[], ask: Ask): Promise<CommandResult> {
  const [name = '', ...args] = wordsOf(argv);
  const [file = '-'] = args;
  if (name === 'import_definitions') {
    const json = await (file === '-' ? readInput() : readText(file)).catch(failedOn(file));
    return ask([`--json=${json}`, ...argv]);
  }
  if (name === 'export_definitions') {
    const { data, ...result } = await ask(argv);
    const json = JSON.stringify(data, null, 2);
    if (file === '-') return { text: json, data };
    // The file holds password hashes.
    await writeFile(file, `${json}\n`, { mode: 0o600 }).catch(failedOn(file));
    return result;
  }
  if (TAKE_PASSWORD.get(name) !== args.length) return ask(argv);
  const [password] = await readLines();
  return ask(password ? [...argv, ...(argv.includes('--') ? [] : ['--']), password] : argv);
}
