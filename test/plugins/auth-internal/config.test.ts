import { expect, test } from 'vitest';
import {
  connect,
  failureOf,
  openChannel,
  scratchDirectory,
  startBroker,
} from '../../support/broker.js';

const start = (options, config) =>
  startBroker({ plugins: { 'auth-internal': options }, ...config });
const permissions = { '/': { read: '.*' } };
const getsIn = (broker, login) =>
  connect(broker, login).then(
    () => true,
    () => false,
  );

test('a user of the config has its vhosts, and no more rights than it names', async () => {
  const ann = { password: 'ann', permissions: { shop: { configure: '^ann-' } } };
  const broker = await start({ vhosts: ['empty'], users: { ann } });
  const { rows } = await broker.command('list_vhosts');
  expect(rows.map(({ name }) => name).sort()).toEqual(['/', 'empty', 'shop']);
  expect(await getsIn(broker, { user: 'ann' })).toBe(false);

  const ch = await openChannel(broker, { user: 'ann', vhost: 'shop' });
  await ch.assertQueue('ann-jobs');
  const failure = failureOf(ch);
  await expect(ch.get('ann-jobs')).rejects.toThrow();
  expect((await failure).code).toBe(403);
});

// The hashes of 'test12' with the salt 908DC60A, in RabbitMQ's format.
test.each([
  ['sha256', 'kI3GCqW5JLMJa4iX1lo7X4D6XbYqlLgxIs30+P6tENUV2POR'],
  [
    'sha512',
    'kI3GChuNuIYf8lRbCCxZjgjKwsY19ns6+uFO0zcXRBGA/XGJPYD8OWMy7EB8TaOmAzjP2azv84GbINYwX2cDWb4DHnc=',
  ],
  ['md5', 'kI3GChNpte2FApYFXScl+0dIluk='],
])('a %s hash lets in its password alone', async (hashingAlgorithm, passwordHash) => {
  const broker = await start({ users: { ann: { passwordHash, hashingAlgorithm, permissions } } });
  expect(await getsIn(broker, { user: 'ann', password: 'test12' })).toBe(true);
  expect(await getsIn(broker, { user: 'ann', password: passwordHash })).toBe(false);
});

test('a user with no password cannot log in with an empty one', async () => {
  const broker = await start({ users: { ann: { permissions } } });
  expect(await getsIn(broker, { user: 'ann', password: '' })).toBe(false);
});

test("the config's users follow it at each start, and those of warrenctl stay", async () => {
  const data = scratchDirectory();
  const user = (password) => ({ password, permissions });
  const first = await start({ users: { ann: user('old'), bob: user('bob') } }, { data });
  await first.command('add_user', 'cy', 'cy');
  await first.close();

  const second = await start({ users: { ann: user('new') } }, { data });
  const { rows } = await second.command('list_users');
  expect(rows.map((row) => row.user).sort()).toEqual(['ann', 'cy', 'guest']);
  expect(await getsIn(second, { user: 'ann', password: 'new' })).toBe(true);
});

test('the default user takes the place of guest, on a new node only', async () => {
  const data = scratchDirectory();
  const defaultUser = { username: 'ann', password: 'first', vhost: 'shop' };
  await (await start({ defaultUser }, { data })).close();
  const broker = await start({ defaultUser: { ...defaultUser, password: 'second' } }, { data });
  expect((await broker.command('list_users')).rows).toEqual([
    { user: 'ann', tags: ['administrator'] },
  ]);
  expect(await getsIn(broker, { user: 'ann', password: 'first', vhost: 'shop' })).toBe(true);
});

test.each([
  [{}, 'guest', false],
  [{ loopbackUsers: [] }, 'guest', true],
  [{ users: { ann: { password: 'ann' } } }, 'ann', true],
  [{ users: { ann: { password: 'ann' } }, loopbackUsers: ['ann'] }, 'ann', false],
])('with %j, a login of %s from afar is %s', async (options, username, expected) => {
  let login;
  const setup = (ctx) => {
    const peer = { address: '192.0.2.1', port: 1, loopback: false, secure: false };
    login = () => ctx.access.authenticate({ username, password: username }, peer);
  };
  await start(options, { use: [{ name: 'probe', setup }] });
  expect(await login().then(Boolean, () => false)).toBe(expected);
});

test.each([
  [{ users: { ann: { password: 1234 } } }, /users.ann.password: .* in quotes/],
  [{ defaultUser: { password: 1234 } }, /defaultUser.password: .* in quotes/],
  [{ defaultUser: { usernam: 'a' } }, /defaultUser.usernam: .* did you mean 'username'/],
  [{ users: { ann: { password: 'a', passwordHash: 'YQ==' } } }, /not both/],
  [{ users: { ann: { permissions: { '/': { read: '(' } } } } }, /permissions.\/.read: Invalid/],
])('%j is refused', async (options, reason) => {
  await expect(start(options)).rejects.toThrow(reason);
});
