import assert from 'node:assert/strict';
import type { AccessRequest, Credentials, Permission, User } from '../contracts/auth.js';
import type { Peer } from '../contracts/protocol.js';
import { Rig } from './rig.js';
import type { DefineTest, Subject } from './subject.js';

/** To enter a vhost or, with `permission`, to use an exchange or a queue in it. */
type Attempt =
  | { readonly vhost: string }
  | {
      readonly vhost: string;
      readonly kind: 'exchange' | 'queue';
      readonly name: string;
      readonly permission: Permission;
    };

export interface AuthSubject extends Subject {
  /** The name of the auth plugin. */
  readonly plugin: string;
  /** A login that the plugin accepts, and that no other in the config does. */
  readonly username: string;
  readonly password: string;
  /** What that user may do, and may not. */
  readonly allowed: readonly Attempt[];
  readonly refused: readonly Attempt[];
}

const peer: Peer = {
  address: '127.0.0.1',
  port: 50000,
  localAddress: '127.0.0.1',
  localPort: 5672,
  loopback: true,
  secure: false,
};

const requestOf = (attempt: Attempt): AccessRequest =>
  'kind' in attempt ? attempt : { kind: 'vhost', vhost: attempt.vhost, peer };

const logIn = ({ ctx }: Rig, credentials: Credentials): Promise<User> =>
  ctx.access.authenticate(credentials, peer);

async function assertRefused(rig: Rig, credentials: Credentials): Promise<void> {
  const reason = `the login ${JSON.stringify(credentials)} was accepted`;
  await assert.rejects(logIn(rig, credentials), { code: 'access-refused' }, reason);
}

/** Defines the tests that every auth plugin must pass. */
export function authContract(test: DefineTest, subject: AuthSubject): void {
  const { plugin, username, password } = subject;
  const login = { username, password };
  const it = (claim: string, body: (rig: Rig) => Promise<void>): unknown =>
    test(`the auth plugin ${plugin} ${claim}`, () => Rig.run(subject, { lasting: false }, body));

  it('accepts the right password, and gives the user a name and tags', async (rig) => {
    const user = await logIn(rig, login);
    assert.notEqual(user.name, '');
    assert.ok(Array.isArray(user.tags), "'tags' must be a list");
  });

  it('refuses a wrong password, even just after the right one', async (rig) => {
    await logIn(rig, login);
    for (const wrong of ['', `${password}x`, password.slice(0, -1), `${password}&x=1`]) {
      await assertRefused(rig, { username, password: wrong });
    }
  });

  it('refuses a login with neither a password nor a certificate', async (rig) => {
    await assertRefused(rig, { username });
  });

  it('refuses users that it does not know, whatever their names', async (rig) => {
    const names = ['', `${username}-unknown`, 'constructor', '__proto__', '*', "' OR ''='"];
    for (const name of names) {
      for (const guess of ['', 'wrong', undefined]) {
        await assertRefused(rig, { username: name, password: guess });
      }
    }
  });

  it('keeps simultaneous logins apart', async (rig) => {
    const guesses = [password, `${password}x`, password, `x${password}`];
    const outcomes = await Promise.allSettled(
      guesses.map((guess) => logIn(rig, { username, password: guess })),
    );
    const statuses = outcomes.map(({ status }) => status);
    assert.deepEqual(statuses, ['fulfilled', 'rejected', 'fulfilled', 'rejected']);
  });

  it('allows what the user may do and nothing else, each time that it is asked', async (rig) => {
    const user = await logIn(rig, login);
    const { allowed, refused } = subject;
    for (const attempt of [...allowed, ...refused, ...allowed, ...refused]) {
      const verdict = await rig.ctx.access.allows(user, requestOf(attempt));
      const reason = `${JSON.stringify(attempt)} was ${verdict ? 'allowed' : 'refused'}`;
      assert.equal(verdict, allowed.includes(attempt), reason);
    }
  });

  it('lets its user in again after it is disabled and enabled', async (rig) => {
    await rig.without(plugin, () => assertRefused(rig, login));
    await logIn(rig, login);
  });
}
