import { writeFile } from 'node:fs/promises';
import { buffer } from 'node:stream/consumers';
import { parseArgs } from 'node:util';
import type { CommandResult } from '../contracts/commands.js';
import { readText } from '../host/text-file.js';
import { BrokerError } from '../model/errors.js';

type Ask = (argv: readonly string[]) => Promise<CommandResult>;

/** The commands whose last argument is a password, with the number that come before it. */
const TAKE_PASSWORD = new Map([
  ['add_user', 1],
  ['change_password', 1],
  ['authenticate_user', 1],
  ['hash_password', 0],
]);

const text = { type: 'string' } as const;
const options = { vhost: { ...text, short: 'p' }, format: text, 'hashing-algorithm': text };

async function readInput(): Promise<string> {
  return new TextDecoder('utf-8', { fatal: true }).decode(await buffer(process.stdin));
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
  const [name = '', ...args] = parseArgs({ args: [...argv], options, strict: false }).positionals;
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
  if (TAKE_PASSWORD.get(name) !== args.length || process.stdin.isTTY) return ask(argv);
  const [password] = (await readInput()).split(/\r?\n/);
  return ask(password ? [...argv, ...(argv.includes('--') ? [] : ['--']), password] : argv);
}
