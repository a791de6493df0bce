import { expect, onTestFinished, test, vi } from 'vitest';
import { decrypt, encrypt } from '../../../core/host/config/encryption.js';
import { connect, startBroker } from '../../support/broker.js';
import { folderWith, setVariables } from '../../support/config.js';

const reference = (kind, where) => `\${${kind}:${where}}`;
const permissions = { '/': { read: '.*' } };

/** A broker with a plugin that does something with its option `url`. */
const startWith = (url, setup, config) =>
  startBroker({ use: [{ name: 'leaky', setup }], plugins: { leaky: { url } }, ...config });

function captureLog() {
  const write = vi.spyOn(process.stderr, 'write').mockReturnValue(true);
  onTestFinished(() => write.mockRestore());
  return () => write.mock.calls.map(([line]) => line).join('');
}

test('a password can come from a variable, from a file, or encrypted', async () => {
  const at = folderWith({ bob: '\ufeffof bob\r\n', passphrase: 'sesame\n' });
  setVariables({ ANN: 'of ann', WARREN_PASSPHRASE_FILE: at('passphrase') });
  const users = {
    ann: { password: reference('env', 'ANN'), permissions },
    bob: { password: reference('file', at('bob')), permissions },
    cy: { password: reference('encrypted', await encrypt('of cy', 'sesame')), permissions },
    dee: { password: `$${reference('env', 'ANN')}`, permissions },
  };
  const broker = await startBroker({ plugins: { 'auth-internal': { users } } });
  for (const user of ['ann', 'bob', 'cy']) await connect(broker, { user, password: `of ${user}` });
  await connect(broker, { user: 'dee', password: reference('env', 'ANN') });
  await expect(connect(broker, { user: 'dee', password: 'of ann' })).rejects.toThrow(/403/);
});

test('a wrong passphrase, or a changed value, gives an error and no text', async () => {
  const value = await encrypt('hunter2', 'sesame');
  const changed = value.replace(
    /\.(.)([^.]*)$/,
    (_, first, rest) => `.${first === 'A' ? 'B' : 'A'}${rest}`,
  );
  await expect(decrypt(value, 'open')).rejects.toThrow(/passphrase is wrong/);
  await expect(decrypt(changed, 'sesame')).rejects.toThrow(/has been changed/);
});

test('a secret that is missing names its key', async () => {
  await expect(startWith(reference('env', 'NO_SUCH_VARIABLE'), () => {})).rejects.toThrow(
    'plugins.leaky.url: the environment variable NO_SUCH_VARIABLE is not set',
  );
});

test.each(['text', 'json'])('neither an error nor a %s log shows a secret', async (format) => {
  setVariables({ SECRET: 'hun"ter2' });
  const logged = captureLog();
  const leak = (ctx, { url }) => {
    ctx.log.warn({ url, err: new Error(url) }, `trying ${url}`);
    throw new Error(`${url} is down`);
  };
  const started = startWith(`db://u:${reference('env', 'SECRET')}@h`, leak, {
    log: { level: 'info', format },
  });
  await expect(started).rejects.toThrow('db://u:[secret]@h is down');
  expect(logged()).toContain('trying db://u:[secret]@h');
  expect(logged()).not.toContain('ter2');
});

test("a log line is one line, whatever a client's text holds", async () => {
  const logged = captureLog();
  const broker = await startBroker({ log: { level: 'warn' } });
  await connect(broker, { user: 'eve\n\u001b[2J', password: 'hunter2' }).catch(() => {});
  expect(logged().split('\n')[0]).toMatch(
    /^\d{4}-\S+Z warn {2}login refused: invalid credentials user="eve\\n\\u001b\[2J" peer=127.0.0.1$/,
  );
  expect(logged()).not.toContain('hunter2');
});

test("set_log_level reaches a plugin's log at once", async () => {
  const logged = captureLog();
  let log;
  const broker = await startWith('', (ctx) => {
    log = ctx.log;
  });
  log.debug('before');
  await broker.command('set_log_level', 'debug');
  log.debug('after');
  expect(logged()).toMatch(/^\S+ debug after plugin=leaky\n$/);
});
