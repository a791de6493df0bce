import { writeFileSync } from 'node:fs';
import fc from 'fast-check';
import { expect, test } from 'vitest';
import { formatEnabled, parseEnabled } from '../../../core/host/assembly/plugin-files.js';
import { rules } from '../../../core/host/rabbitmq/conf-keys.js';
import { parseConf } from '../../../core/host/rabbitmq/conf-lines.js';
import { parseEnvFile } from '../../../core/host/rabbitmq/env-file.js';
import { folderWith, settled } from '../../support/config.js';
import { fuzzing } from '../../support/fuzz.js';

const words = (text) => fc.constantFrom(...text.split(' '));
const punctuation = fc.constantFrom(...'\n\r\t =#\'"\\{}$[]():,.-*&!|>;%`\0\ufeffé');
const hazards = words(
  '__proto__ constructor toString none true null 0 -1 1e99 0.5 99999 ::1:1 2GB',
);
const soup = (...parts) =>
  fc.array(fc.oneof(punctuation, hazards, ...parts), { maxLength: 6 }).map((all) => all.join(''));
const lines = (line) => fc.array(line, { maxLength: 6 }).map((all) => all.join('\n'));
const pair = (key, sign, value) => fc.tuple(key, value).map((both) => both.join(sign));

const ourKeys = words(
  'preset plugins amqp auth-internal users defaultUser port tls limits alarms diskFreeLimit ' +
    'relative log level node enabled use portOffset __proto__',
);
const { tree } = fc.letrec((tie) => ({
  tree: fc.oneof(
    { maxDepth: 4, depthSize: 'large' },
    fc.jsonValue({ maxDepth: 0 }),
    fc.dictionary(ourKeys, tie('tree'), { maxKeys: 2 }),
    fc.array(tie('tree'), { maxLength: 2 }),
  ),
}));
const confKeys = fc.oneof(
  fc.constantFrom(...Object.keys(rules)),
  words(
    'listeners.tcp.1 listeners.ssl.1 ssl_options.certfile ssl_options.verify loopback_users ' +
      'loopback_users.__proto__ anonymous_login_user auth_mechanisms.1 load_definitions ' +
      'auth_backends.1 auth_backends.1.authz ssl_options.versions.1 ssl_options.ciphers.1 ' +
      'management.ssl.port management.listener.ssl mqtt.allow_anonymous __proto__.x',
  ),
);
const variables = words('NODENAME NODE_PORT DEFAULT_USER DEFAULT_PASS MNESIA_BASE A __proto__');

test.each([
  ['warren.json', tree.map((value) => JSON.stringify(value))],
  ['warren.yaml', lines(fc.oneof(soup(ourKeys), pair(ourKeys, ': ', soup(ourKeys))))],
  ['rabbitmq.conf', lines(pair(confKeys, ' = ', fc.oneof(hazards, soup(words('$(heartbeat)')))))],
  ['rabbitmq-env.conf', lines(pair(variables, '=', soup(words('$A $(x) export'))))],
])('any %s is a config, or a mistake that names the file', async (name, texts) => {
  const config = folderWith({})(name);
  const property = fc.asyncProperty(texts, async (text) => {
    writeFileSync(config, text);
    await settled({ config }).catch(({ code, message }) => {
      expect(['invalid-config', 'plugin-failed'], message).toContain(code);
      expect(message).toMatch(/warren\.|rabbitmq|the config/);
    });
    expect(Object.keys(Object.prototype)).toEqual([]);
  });
  await fc.assert(property, fuzzing.runs(50));
});

test('a quoted value comes back as it was written', () => {
  const property = fc.property(fc.string({ unit: 'grapheme' }), (value) => {
    const inShell = `A='${value.replaceAll("'", "'\\''")}'`;
    expect(parseEnvFile(inShell, 'env').get('A').value).toBe(value);
    const plain = value.replaceAll("'", '');
    expect([...parseConf(`a = '${plain}' # why`, 'conf')]).toMatchObject([{ value: plain }]);
  });
  fc.assert(property, fuzzing.runs(200));
});

test('a list of enabled plugins comes back as it was written', () => {
  const property = fc.property(fc.array(fc.stringMatching(/^[\w@][\w@/.-]*$/)), (names) => {
    expect(parseEnabled(formatEnabled(names))).toEqual(names);
  });
  fc.assert(property, fuzzing.runs(100));
});
