import { writeFile } from 'node:fs/promises';
import { createInterface } from 'node:readline';
import { buffer } from 'node:stream/consumers';
import { setTimeout as sleep } from 'node:timers/promises';
import { RABBITMQ_VERSION } from '../admin/compatibility.js';
import { decodeText } from '../admin/input.js';
import { encodeJson } from '../collections/json.js';
import type { CommandResult } from '../contracts/index.js';
import { decrypt, encrypt, readPassphrase } from '../host/config/encryption.js';
import { type Commands, wordsOf } from '../host/control/commands.js';
import { readText } from '../host/text-file.js';
import { BrokerError } from '../message/errors.js';
import { isShim, version } from './program.js';
import { withTimeout } from './timeout.js';

const STARTUP_SECONDS = 300;
/** How long a node that was launched just now may take to answer at all. */
const LAUNCH_SECONDS = 5;
const POLL_MS = 100;

type Ask = (argv: readonly string[]) => Promise<CommandResult>;

/** The commands whose last argument is a password, with the number that come before it. */
const TAKE_PASSWORD = new Map([
  ['add_user', 1],
  ['change_password', 1],
  ['authenticate_user', 1],
  ['hash_password', 0],
]);

async function awaitStartup(ask: Ask, timeout?: number, launch = LAUNCH_SECONDS) {
  const launchedBy = performance.now() + (timeout ?? launch) * 1000 - POLL_MS;
  const poll = async (): Promise<CommandResult> => {
    for (; ; await sleep(POLL_MS)) {
      try {
        // Unlike a health check, this waits for a start that is under way.
        await ask(['listeners']);
        return {};
      } catch (error) {
        const { code } = BrokerError.from(error);
        // After `stop_app` a node still answers this. If the fault is in a flag, this fails too.
        if (code === 'bad-usage') await ask(['ping']);
        else if (code !== 'unavailable' || performance.now() >= launchedBy) throw error;
      }
    }
  };
  return withTimeout([], timeout ?? STARTUP_SECONDS, poll());
}

/** A value and a passphrase. What the arguments lack comes on the standard input, a line each. */
async function valueAndPassphrase(args: readonly string[]): Promise<[string, string]> {
  const [value, passphrase] = args.length > 0 ? args : await readSecrets('Value');
  if (!value)
    throw new BrokerError('bad-usage', 'give a value, as an argument or on the standard input');
  return [value, passphrase || (await readPassphrase())];
}

function cipherCommand(
  description: string,
  convert: (value: string, passphrase: string) => Promise<string>,
): Commands[string] {
  return {
    usage: '[VALUE [PASSPHRASE]]',
    description,
    arity: [0, 2],
    async run({ args }) {
      const given = await valueAndPassphrase(args).catch((error) => {
        throw BrokerError.from(error, 'bad-usage');
      });
      const text = await convert(...given).catch((error) => {
        throw BrokerError.from(error, 'malformed');
      });
      return { text, data: text };
    },
  };
}

/** The commands that `warrenctl` answers itself, as they need no running node. */
export function clientCommands(ask: Ask, timeout: number | undefined): Commands {
  return {
    version: {
      description: 'Shows the version of warrenctl',
      run() {
        const value = isShim ? RABBITMQ_VERSION : version;
        return { text: value, data: { result: 'ok', value } };
      },
    },
    await_startup: {
      description: 'Waits until the broker is running',
      run: () => awaitStartup(ask, timeout),
    },
    wait: {
      usage: '[PIDFILE | --pid PID]',
      description: 'The same as await_startup; the node is found by its data directory',
      arity: [0, 1],
      flags: { pid: 'string' },
      run: () => awaitStartup(ask, timeout, 2 * LAUNCH_SECONDS),
    },
    encode: cipherCommand(
      'Encrypts a secret for the config',
      async (value, passphrase) => `\${encrypted:${await encrypt(value, passphrase)}}`,
    ),
    decode: cipherCommand('Shows the secret that encode has encrypted', (value, passphrase) =>
      decrypt(value.replace(/^\$\{encrypted:|\}$/g, ''), passphrase),
    ),
  };
}

async function readInput(): Promise<string> {
  return decodeText(await buffer(process.stdin));
}

/** The lines that are piped in or, at a terminal, one that is typed unseen after a prompt. */
async function readSecrets(prompt: string): Promise<string[]> {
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
