import { setTimeout as sleep } from 'node:timers/promises';
import type { CommandResult } from '../contracts/commands.js';
import { decrypt, encrypt, readPassphrase } from '../host/config/encryption.js';
import type { Commands } from '../host/control/commands.js';
import { BrokerError } from '../message/errors.js';
import { type Ask, readSecrets } from './local-side.js';
import { version } from './program.js';
import { withTimeout } from './timeout.js';

const STARTUP_SECONDS = 300;
/** How long a node that was launched just now may take to answer at all. */
const LAUNCH_SECONDS = 5;
const POLL_MS = 100;

async function awaitStartup(ask: Ask, timeout?: number, launch = LAUNCH_SECONDS) {
  const launchedBy = performance.now() + (timeout ?? launch) * 1000 - POLL_MS;
  const poll = async (): Promise<CommandResult> => {
    for (; ; await sleep(POLL_MS)) {
      try {
        await ask(['check_running']);
        return {};
      } catch (error) {
        const { code } = BrokerError.from(error);
        const stopped = code === 'bad-usage' && /start_app/.test(String(error));
        if (!stopped && !(code === 'unavailable' && performance.now() < launchedBy)) throw error;
      }
    }
  };
  return withTimeout([], timeout ?? STARTUP_SECONDS, poll());
}

/** A value and a passphrase. What the arguments lack comes on the standard input, a line each. */
async function valueAndPassphrase(args: readonly string[]): Promise<[string, string]> {
  const [value, passphrase] = args.length > 0 ? args : await readSecrets('Value');
  if (!value) throw new Error('give a value, as an argument or on the standard input');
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
      run: () => ({ text: version, data: { result: 'ok', value: version } }),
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
