import { once } from 'node:events';
import { connect as dialTls } from 'node:tls';
import { expect, test } from 'vitest';
import { readConfigFile } from '../../../../core/host/config/config.js';
import { connect, startBroker } from '../../../support/broker.js';
import { issue, serverFiles } from '../../../support/certificates.js';
import { connectTo } from '../../../support/clients.js';
import { folderWith } from '../../../support/config.js';

const authority = issue({ CN: 'Test CA' });
const ca = authority.cert;
const guest = { username: 'guest', password: 'guest' };
const works = (attempt) =>
  attempt.then(
    () => true,
    () => false,
  );

/** A broker from a rabbitmq.conf, with these plugins switched on. */
async function start(text, { enable = [], files = {}, ...more } = {}) {
  const at = folderWith({ 'rabbitmq.conf': text, ...files });
  const config = await readConfigFile(at('rabbitmq.conf'), () => {});
  for (const name of enable) config.plugins[name] = { ...config.plugins[name], enabled: true };
  return startBroker({ ...config, ...more });
}

function certificateLines(prefix) {
  const { ca, cert, key } = serverFiles(authority);
  return `${prefix}.cacertfile = ${ca}\n${prefix}.certfile = ${cert}\n${prefix}.keyfile = ${key}\n`;
}

async function startSecure(text) {
  const broker = await start(`listeners.ssl.1 = 0\n${certificateLines('ssl_options')}${text}`);
  return (tls, login) => works(connectTo(broker, 'amqp/tls', { tls: { ca, ...tls }, login }));
}

const identity = (name, issuer = authority, chain = '') => {
  const { cert, key } = issue({ CN: name }, issuer);
  return { cert: cert + chain, key };
};

const get = (broker, listener, path, login, headers = {}) =>
  fetch(`http://127.0.0.1:${broker.address(listener).port}${path}`, {
    headers: { ...headers, ...(login && { authorization: `Basic ${btoa(login)}` }) },
  });

const VERIFY = 'ssl_options.verify = verify_peer\nssl_cert_login_from = common_name\n';

test.each([
  ['', [true, false]],
  ['auth_mechanisms.1 = EXTERNAL', [false, true]],
])('with %j, a password and a certificate log in: %j', async (line, expected) => {
  const logsIn = await startSecure(VERIFY + line);
  const tls = identity('guest');
  expect([await logsIn(tls, guest), await logsIn(tls)]).toEqual(expected);
});

test.each([
  ['', [true, false, false]],
  ['ssl_options.fail_if_no_peer_cert = false', [true, true, false]],
])('with verify_peer and %j, a valid, no and a false certificate: %j', async (line, expected) => {
  const logsIn = await startSecure(VERIFY + line);
  const clients = [identity('ann'), {}, identity('ann', issue({ CN: 'Test CA' }))];
  expect(await Promise.all(clients.map((tls) => logsIn(tls, guest)))).toEqual(expected);
});

test.each([
  [0, false],
  [1, true],
])('with a depth of %i, a chain with one intermediate logs in: %s', async (depth, expected) => {
  const intermediate = issue({ CN: 'Department' }, authority, true);
  const logsIn = await startSecure(
    `${VERIFY}ssl_options.depth = ${depth}\nauth_mechanisms.1 = EXTERNAL`,
  );
  expect(await logsIn(identity('guest'))).toBe(true);
  expect(await logsIn(identity('guest', intermediate, intermediate.cert))).toBe(expected);
});

const [AES128, AES256] = ['ECDHE-ECDSA-AES128-GCM-SHA256', 'ECDHE-ECDSA-AES256-GCM-SHA384'];
const OFFERS = [
  { minVersion: 'TLSv1.3' },
  { maxVersion: 'TLSv1.2', ciphers: AES128 },
  { maxVersion: 'TLSv1.2', ciphers: AES256 },
];

test.each([
  ['amqp', 'ssl_options', 'versions.1 = tlsv1.3', [true, false, false]],
  ['amqp', 'ssl_options', `ciphers.1 = ${AES256}`, [false, false, true]],
  ['http', 'management.ssl', 'versions.1 = tlsv1.2', [false, true, true]],
  ['prometheus', 'prometheus.ssl', 'ciphers.1 = TLS_AES_256_GCM_SHA384', [true, false, false]],
])('%s obeys %s.%s', async (listener, prefix, line, expected) => {
  const port = listener === 'amqp' ? 'listeners.ssl.1 = 0\n' : '';
  const enable = listener === 'amqp' ? [] : [prefix.split('.')[0]];
  const broker = await start(`${port}${certificateLines(prefix)}${prefix}.${line}`, { enable });
  const address = broker.address(`${listener}/tls`);
  const shakesHands = (offer) => {
    const socket = dialTls({ host: address.host, port: address.port, ca, ...offer });
    return works(once(socket, 'secureConnect')).finally(() => socket.destroy());
  };
  expect(await Promise.all(OFFERS.map(shakesHands))).toEqual(expected);
});

test('with prometheus.authentication, only a monitoring user scrapes', async () => {
  const broker = await start('prometheus.authentication.enabled = true', {
    enable: ['prometheus'],
  });
  await broker.command('add_user', 'app', 'secret');
  const scrape = async (...rest) => (await get(broker, 'prometheus', '/metrics', ...rest)).status;
  const logins = ['guest:guest', 'guest:wrong', 'app:secret', undefined];
  expect(await Promise.all(logins.map((login) => scrape(login)))).toEqual([200, 401, 401, 401]);
  expect(await scrape('guest:guest', { 'x-forwarded-for': '192.0.2.7' })).toBe(401);
});

test("a proxy's client is not on loopback for the HTTP API, which has the HSTS policy", async () => {
  const broker = await start('management.hsts.policy = max-age=60', { enable: ['management'] });
  const whoami = (headers) => get(broker, 'http', '/api/whoami', 'guest:guest', headers);
  const local = await whoami();
  expect([local.status, local.headers.get('strict-transport-security')]).toEqual([
    200,
    'max-age=60',
  ]);
  expect((await whoami({ 'x-forwarded-for': '192.0.2.7' })).status).toBe(401);
});

/** Starts with an outside backend that accepts everyone, and resolves logins with their tags. */
async function startOpen(text) {
  let access;
  const setup = (ctx) => {
    access = ctx.access;
    ctx.auth({
      authenticate: ({ username }) => ({ name: username, tags: ['open'] }),
      authorize: () => true,
    });
  };
  await start(text, { use: [{ name: 'open', setup }] });
  return (username, loopback = true) =>
    access.authenticate({ username, password: username }, { address: '', loopback }).then(
      ({ tags }) => tags[0],
      () => 'refused',
    );
}

test.each([
  ['', ['administrator', 'refused']],
  ['auth_backends.1 = internal\nauth_backends.2 = open', ['administrator', 'open']],
  ['auth_backends.2 = internal\nauth_backends.1 = open', ['open', 'open']],
])('with %j, guest and a stranger are %j', async (text, expected) => {
  const logIn = await startOpen(text);
  expect([await logIn('guest'), await logIn('stranger')]).toEqual(expected);
});

test.each([
  ['', ['refused', 'open']],
  ['loopback_users.ops = true', ['open', 'refused']],
])('with %j, guest and ops of another backend are, from afar, %j', async (line, expected) => {
  const logIn = await startOpen(`auth_backends.1 = open\n${line}`);
  expect([await logIn('guest', false), await logIn('ops', false)]).toEqual(expected);
  expect(await logIn('ops')).toBe('open');
});

test('a backend or a restricting plugin that we lack stops the start', async () => {
  await expect(start('auth_backends.1 = intrenal')).rejects.toThrow(/no plugin 'intrenal'/);
  const at = folderWith({ enabled_plugins: '[rabbitmq_trust_store].' });
  await expect(startBroker({ data: at() })).rejects.toThrow(/no plugin 'rabbitmq_trust_store'/);
});

test('a node that loads definitions has their users only', async () => {
  const files = {
    'd.json': JSON.stringify({ users: [{ name: 'ann', password: 'ann', tags: [] }] }),
  };
  const broker = await start('load_definitions = d.json', { files });
  expect((await broker.command('list_users')).rows).toEqual([{ user: 'ann', tags: [] }]);
});

test.each([
  ['min_password_length\ncredential_validator.min_length = 8', /at least 8 characters/],
  ['password_regexp\ncredential_validator.regexp = \\d$', /must match the pattern/],
])('credential_validator %j guards each way to set a password', async (validator, reason) => {
  let operations;
  const setup = (ctx) => {
    operations = ctx.operations;
  };
  const use = [{ name: 'probe', setup }];
  const broker = await start(
    `password_hashing_module = rabbit_password_hashing_sha512
    credential_validator.validation_backend = rabbit_credential_validator_${validator}`,
    { use },
  );
  expect(await works(connect(broker))).toBe(false);
  await expect(broker.command('add_user', 'ann', 'weak')).rejects.toThrow(reason);
  await broker.command('add_user', 'ann', 'stronger-1');
  await expect(broker.command('change_password', 'ann', 'weak')).rejects.toThrow(reason);
  const users = [{ name: 'bob', password: 'weak', tags: [] }];
  await expect(operations.definitions.import({ users })).rejects.toThrow(reason);
  expect((await operations.definitions.export()).users).toMatchObject([
    { name: 'ann', hashing_algorithm: 'rabbit_password_hashing_sha512' },
  ]);
});
