import { writeFile } from 'node:fs/promises';
import { createInterface } from 'node:readline';
import { buffer } from 'node:stream/consumers';
import { encodeJson } from '../collections/json.js';
import type { CommandResult } from '../contracts/commands.js';
import { wordsOf } from '../host/control/commands.js';
import { readText } from '../host/text-file.js';
import { BrokerError } from '../message/errors.js';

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

/** The lines that are piped in or, at a terminal, one that is typed unseen after a prompt. */
export async function readSecrets(prompt: string): Promise<string[]> {
  if (!process.stdin.isTTY) return (await readInput()).split(/\r?\n/);
  // With no output, nothing is echoed.
  const terminal = createInterface({ input: process.stdin, terminal: true });
  process.stderr.write(`${prompt}: `);
  try {
    for await (const line of terminal) return [line];
    return [];
  } finally {
    terminal.close();
    process.stderr.write('\n');
  }
}

const failedOn =
  (file: string) =>
  (cause: Error): never => {
    throw new BrokerError('malformed', `${file}: ${cause.message}`, { cause });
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
    const json = encodeJson(data, 2);
    if (file === '-') return { text: json, data };
    // The file holds password hashes.
    await writeFile(file, `${json}\n`, { mode: 0o600 }).catch(failedOn(file));
    return result;
  }
  if (TAKE_PASSWORD.get(name) !== args.length) return ask(argv);
  const [password] = await readSecrets('Password');
  if (!password)
    throw new BrokerError(
      'malformed',
      'give the password as an argument, or on the standard input',
    );
  return ask([...argv, ...(argv.includes('--') ? [] : ['--']), password]);
}
