import { once } from 'node:events';
import { renameSync, writeFileSync } from 'node:fs';
import { connect as dial } from 'node:net';
import { join } from 'node:path';
import { connect as dialTls } from 'node:tls';
import { describe, expect, test } from 'vitest';
import { scratchDirectory, startBroker } from '../support/broker.js';
import { issue } from '../support/certificates.js';
import { connectTo, LISTENERS, sample } from '../support/clients.js';

const authority = issue({ CN: 'Test CA' });
const ca = authority.cert;
const identity = (subject, issuer = authority) => {
  const { cert, key } = issue(subject, issuer);
  return { ca, cert, key };
};
const ann = identity({ O: 'Shop', CN: 'ann' });
const impostor = identity({ O: 'Shop', CN: 'ann' }, issue({ CN: 'Test CA' }));
const permissions = { '/': { configure: '.*', write: '.*', read: '.*' } };
const bob = { username: 'bob', password: 'secret' };

/** Replaces the server's files as a renewal does, by renaming. */
function install(directory, contents) {
  const paths = Object.entries(contents).map(([name, content]) => {
    writeFileSync(join(directory, 'new'), content);
    renameSync(join(directory, 'new'), join(directory, name));
    return [name, join(directory, name)];
  });
  return Object.fromEntries(paths);
}

/** A broker with TLS on one listener. Only `user` and bob can log in. */
async function startSecure(listener, { tls, user = 'ann', login = 'common-name', limits } = {}) {
  const directory = scratchDirectory();
  const files = install(directory, identity({ CN: 'first' }));
  const carried = listener.replace('web-', '');
  const users = { [user]: { permissions }, bob: { password: bob.password, permissions } };
  const plugins = {
    'auth-internal': { defaultUser: false, users },
    [carried]: { certificateLogin: login },
  };
  plugins[listener] = { ...plugins[listener], port: false, tls: { ...files, ...tls } };
  const broker = await startBroker({ plugins, limits });
  const connect = (tls, login) => connectTo(broker, `${listener}/tls`, { tls, login });
  return { broker, directory, connect };
}

async function servedName(broker, listener) {
  const { host, port } = broker.address(listener);
  const socket = dialTls({ host, port, ca });
  await once(socket, 'secureConnect');
  const { CN } = socket.getPeerCertificate().subject;
  socket.destroy();
  return CN;
}

describe.each(LISTENERS)('%s over TLS', (listener) => {
  test('carries messages, and has no plain listener with port: false', async () => {
    const { broker, connect } = await startSecure(listener);
    const client = await connect({ ca }, bob);
    const messages = await client.subscribe('a');
    const large = { ...sample('a'), body: Buffer.alloc(100_000, 'ab') };
    await client.publish(large);
    await expect.poll(() => messages.length).toBe(1);
    expect(messages[0].body.equals(large.body)).toBe(true);
    expect(() => broker.address(listener)).toThrow(/no listener/);
  });

  test("with required certificates, lets in only the CA's", async () => {
    const { connect } = await startSecure(listener, { tls: { clientCertificates: 'required' } });
    await expect(connect({ ca }, bob)).rejects.toThrow();
    await expect(connect(impostor, bob)).rejects.toThrow();
    await connect(ann, bob);
  });

  test('with valid-or-none, cuts off only a client with an invalid certificate', async () => {
    const tls = { clientCertificates: 'valid-or-none' };
    const { connect } = await startSecure(listener, { tls });
    await expect(connect(impostor, bob)).rejects.toThrow();
    await connect({ ca }, bob);
  });

  test.each([
    ['common-name', 'ann'],
    ['distinguished-name', 'CN=ann,O=Shop'],
  ])('logs a client in by the %s of a verified certificate', async (login, user) => {
    const tls = { clientCertificates: 'optional' };
    const { connect } = await startSecure(listener, { tls, login, user });
    await (await connect(ann)).publish(sample('a'));
    await expect(connect(impostor)).rejects.toThrow();
    await expect(connect(identity({ CN: 'nobody' }))).rejects.toThrow();
    await connect({ ca }, bob);
  });

  test('takes up a renewed certificate, and keeps its connections', async () => {
    const { broker, directory, connect } = await startSecure(listener);
    const client = await connect({ ca }, bob);
    install(directory, identity({ CN: 'second' }));
    await expect.poll(() => servedName(broker, `${listener}/tls`)).toBe('second');
    await client.publish(sample('a'));
  });
});

test('a certificate is not used until its key has come too', async () => {
  const { broker, directory } = await startSecure('stomp');
  const { cert, key } = identity({ CN: 'second' });
  install(directory, { cert });
  expect(await servedName(broker, 'stomp/tls')).toBe('first');
  install(directory, { key });
  await expect.poll(() => servedName(broker, 'stomp/tls')).toBe('second');
});

test("a foreign page cannot log in with its visitor's certificate", async () => {
  const { connect } = await startSecure('web-stomp', { tls: { clientCertificates: 'required' } });
  await expect(connect({ ...ann, origin: 'https://example.com' })).rejects.toThrow(/refused/);
});

test('a client that stalls in the handshake, or speaks no TLS, is cut off', async () => {
  const { broker } = await startSecure('stomp', { limits: { handshakeTimeout: 200 } });
  const { host, port } = broker.address('stomp/tls');
  for (const bytes of ['', 'CONNECT\n\n\0']) {
    const socket = dial(port, host).on('error', () => {});
    socket.resume().write(bytes);
    await expect.poll(() => socket.closed).toBe(true);
  }
});

test.each([
  [{ key: '/nonexistent/key.pem' }, /TLS cannot use .*no such file/],
  [{ ca: undefined, clientCertificates: 'required' }, /only be checked against a CA/],
])('the TLS options %o stop the start', async (tls, reason) => {
  await expect(startSecure('stomp', { tls })).rejects.toThrow(reason);
});
