import { expect, test } from 'vitest';
import { rules } from '../../../../core/host/rabbitmq/conf-keys.js';
import { folderWith, settled, setVariables } from '../../../support/config.js';

const read = (text, others = {}) =>
  settled({ config: folderWith({ 'rabbitmq.conf': text, ...others })('rabbitmq.conf') });

const TYPICAL = `
# Listeners
listeners.tcp.default = 0.0.0.0:5673
heartbeat = 30   # seconds
channel_max = 0
default_user = admin
default_pass = 'p#ss = word'
default_user_tags.administrator = true
default_user_tags.management = false
loopback_users.guest = false
vm_memory_high_watermark.relative = 0.4
disk_free_limit.absolute = 2GB
log.console = true
log.console.level = warning
management.tcp.port = 15673
`;

test('the keys that have a meaning here become our config', async () => {
  const config = await read(TYPICAL);
  expect(config.plugins).toEqual({
    amqp: { host: '0.0.0.0', port: 5673, heartbeat: 30, channelMax: 65535 },
    'auth-internal': {
      defaultUser: { username: 'admin', password: 'p#ss = word', tags: ['administrator'] },
      loopbackUsers: [],
    },
    management: { port: 15673, enabled: false },
  });
  expect(config).toMatchObject({
    alarms: { memoryHighWatermark: { relative: 0.4 }, diskFreeLimit: '2GB' },
    log: { level: 'warn' },
    warnings: [],
  });
});

test.each([
  ['a byte order mark and CRLF', `\ufeff${TYPICAL.replaceAll('\n', '\r\n')}`],
  ['tabs and indentation', TYPICAL.replace(/^(\S+) = /gm, '\t$1\t=')],
  ['capitals', TYPICAL.replace('heartbeat', 'Heartbeat').replaceAll('true', 'TRUE')],
])('a file with %s reads the same', async (_, text) => {
  expect((await read(text)).plugins).toEqual((await read(TYPICAL)).plugins);
});

test('each single key leads to an option that exists', async () => {
  const samples = ['8192', 'true', 'none', 'json', 'info', 'text', 'get'];
  const lines = Object.entries(rules).map(([key, [path, reader]]) => {
    const accepted = (sample) => {
      try {
        return reader(sample) !== undefined;
      } catch {
        return false;
      }
    };
    const special = path.endsWith('.path') ? '/ws' : path.endsWith('Path') && 'http://127.0.0.1/';
    return `${key} = ${special || samples.find(accepted)}`;
  });
  expect((await read(lines.join('\n'))).warnings).toEqual([]);
});

test('a key whose work a command does names that command', async () => {
  const { warnings } = await read('default_queue_type = quorum');
  expect(warnings).toEqual([expect.stringContaining("set with 'warrenctl update_vhost_metadata")]);
});

test('each key that has no meaning here is a warning with its line, and never its value', async () => {
  const text =
    'auth_ldap.password = hunter2\nhearbeat = 5\nlisteners.tcp.1 = 1\nlisteners.tcp.2 = 2';
  const { warnings } = await read(text, { 'advanced.config': '[].', enabled_plugins: '[].' });
  expect(warnings).toEqual([
    expect.stringMatching(/advanced.config: ignored/),
    expect.stringMatching(/line 1: auth_ldap.password: ignored, as it has no meaning here$/),
    expect.stringMatching(/line 2: hearbeat: .* did you mean 'heartbeat'/),
    expect.stringMatching(/line 4: listeners.tcp.2: ignored, as there is one such listener/),
    expect.stringMatching(/enabled_plugins: ignored, unless RABBITMQ_ENABLED_PLUGINS_FILE/),
  ]);
});

test.each([
  ['heartbeat = "30"', /expected a whole number; double quotes are part of a value/],
  ['\nheartbeat = soon', /line 2: heartbeat: expected a whole number/],
  ['listeners.tcp.1 = 70000', /line 1: listeners.tcp.1: expected a port/],
  ['default_pass = #hunter2', /default_pass: it has no value.*single quotes/],
  ['default_pass hunter2', /line 1: expected 'key = value'/],
  ['default_pass = encrypted:hunter2', /warrenctl encode/],
  ['[{rabbit, []}].', /Erlang terms/],
  ['heartbeat = $(NO_SUCH_VARIABLE)', /NO_SUCH_VARIABLE is not set/],
  ['include rabbitmq.conf', /does one include itself/],
  ['heartbeat = 70000', /rabbitmq.conf: plugins.amqp.heartbeat: Too big/],
])('%j is refused with its cause', async (text, reason) => {
  const { code, message } = await read(text).catch((error) => error);
  expect([code, message]).toEqual(['invalid-config', expect.stringMatching(reason)]);
  expect(message).not.toContain('hunter2');
});

test('double quotes stay in a value, with a warning', async () => {
  expect(await read('default_user = "ann"')).toMatchObject({
    plugins: { 'auth-internal': { defaultUser: { username: '"ann"' } } },
    warnings: [expect.stringMatching(/double quotes are part of the value/)],
  });
});

test('an Erlang-term config is refused by name', async () => {
  const config = folderWith({ 'rabbitmq.config': '[{rabbit, []}].' })('rabbitmq.config');
  await expect(settled({ config })).rejects.toThrow(/Erlang-term config is not supported/);
});

test('includes and conf.d are read in order, and the last value wins', async () => {
  const { plugins } = await read('heartbeat = 1\nchannel_max = 1\ninclude more/*.conf', {
    'more/a.conf': 'channel_max = 2\nframe_max = 8192',
    'conf.d/20-b.conf': 'heartbeat = 3',
    'conf.d/10-a.conf': 'heartbeat = 2',
    'conf.d/notes.txt': 'not a config',
  });
  expect(plugins.amqp).toEqual({ heartbeat: 3, channelMax: 2, frameMax: 8192 });
});

test('a value can come from a variable or a file, and a password stays a reference', async () => {
  setVariables({ BEAT: '7', PASS: 'hunter2' });
  const text = 'heartbeat = $(BEAT)\ndefault_user = $(<name)\ndefault_pass = $(PASS)';
  const { plugins } = await read(text, { name: 'ann\n' });
  expect(plugins.amqp.heartbeat).toBe(7);
  expect(plugins['auth-internal'].defaultUser).toEqual({
    username: 'ann',
    password: `\${env:PASS}`,
  });
});

test('a TLS listener on every address leaves the plain one on loopback', async () => {
  const { plugins } = await read(`
    listeners.tcp.local = 127.0.0.1:5672
    listeners.ssl.default = :::5671
    mqtt.listeners.tcp = none
    mqtt.listeners.ssl.1 = 8883
    ssl_options.certfile = /tls/cert.pem
    ssl_options.keyfile = /tls/key.pem
    ssl_options.cacertfile = /tls/ca.pem
    ssl_options.verify = verify_peer
    ssl_options.fail_if_no_peer_cert = true
    management.ssl.port = 15671
    management.ssl.certfile = /tls/both.pem`);
  const tls = { cert: '/tls/cert.pem', key: '/tls/key.pem', clientCertificates: 'required' };
  expect(plugins).toMatchObject({
    amqp: { host: '127.0.0.1', tls: { ...tls, host: '::', port: 5671 } },
    mqtt: { port: false, tls: { ...tls, port: 8883 } },
    management: { port: false, tls: { port: 15671, key: '/tls/both.pem' } },
  });
});

test('nobody gets in whom RabbitMQ would have kept out', async () => {
  const { plugins, definitions } = await read(`
    loopback_users = none
    load_definitions = /etc/definitions.json
    auth_mechanisms.1 = PLAIN
    mqtt.allow_anonymous = false
    mqtt.default_user = sensor`);
  expect(definitions).toBe('/etc/definitions.json');
  expect(plugins).toMatchObject({
    'auth-internal': { defaultUser: false },
    amqp: { anonymous: false },
    mqtt: { anonymous: false },
  });
});

test('auth_backends chooses the plugins, and one that we lack does not fall back on guest', async () => {
  const paths = ['user', 'vhost', 'resource'].map(
    (one) => `auth_http.${one}_path = http://127.0.0.1/`,
  );
  const http = await read(
    ['auth_backends.1 = internal', 'auth_backends.2 = http', ...paths].join('\n'),
  );
  expect(http.plugins).toEqual({
    'auth-http': expect.objectContaining({ enabled: true, method: 'get' }),
  });
  expect(await read('auth_backends.1 = ldap')).toMatchObject({
    plugins: { 'auth-internal': { enabled: false } },
    warnings: [expect.stringMatching(/auth_backends.1: ignored/)],
  });
});
