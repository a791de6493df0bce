// biome-ignore-all lint/suspicious/noTemplateCurlyInString: LDAP patterns have such variables
import { once } from 'node:events';
import net from 'node:net';
import { join } from 'node:path';
import { expect, onTestFinished, test } from 'vitest';
import { compilePattern } from 'warrenmq';
import { Assembly } from '../../../core/host/assembly/assembly.js';
import { checkConfig } from '../../../core/host/config/config.js';
import { BrokerNode } from '../../../core/host/node.js';
import { fillDn, fillPattern } from '../../../plugins/auth-ldap/template.js';
import { connect, scratchDirectory, startBroker } from '../../support/broker.js';
import { closedPort } from '../../support/slapd.js';

const SIGNS = [...' #"+,;<=>\\\0\n.*^$[](){}|?-&aé😀', '${username}', '$&'];
const NAMES = SIGNS.flatMap((first) => SIGNS.map((second) => `${first}x${second}`));

test('any name stays one value in a DN', () => {
  for (const username of NAMES) {
    const value = fillDn('uid=${username}', { username }).slice('uid='.length);
    expect(value).not.toMatch(/["+,;<=>\0]|^[ #]| $|\\(?![\da-f]{2})/);
    expect(value.replace(/\\(..)/g, (_, hex) => Buffer.from(hex, 'hex').toString())).toBe(username);
  }
});

test('any name matches only itself in a pattern', async () => {
  for (const username of NAMES) {
    const matches = await compilePattern(fillPattern('^${username}\\z', { username }));
    expect(NAMES.filter((name) => matches(name))).toEqual([username]);
  }
});

test.each([
  [{ servers: ['127.0.0.1'] }, /expected ldap:\/\/HOST/],
  [{ servers: [], groups: [] }, /at least one server/],
  [{ otherBind: { dn: 'cn=x', password: '' } }, /otherBind/],
  [{ vhostAccess: { not: { ingroup: 'cn=x' } } }, /vhostAccess/],
  [{ vhostAccess: { inGroup: 'cn=x', nested: true } }, /groupBase/],
  [{ groups: [{ dn: 'cn=x', vhosts: { '/': { read: '(' } } }] }, /pattern/],
  [{ tls: { ca: 'no-such-file.pem' } }, /no-such-file/],
])('%j stops the start', async (options, error) => {
  const servers = [`ldap://127.0.0.1:${await closedPort()}`];
  const plugins = { 'auth-ldap': { servers, ...options } };
  await expect(startBroker({ plugins })).rejects.toThrow(error);
});

test("a file for TLS is looked for in the config's folder", async () => {
  const folder = scratchDirectory();
  const ldap = { servers: [`ldap://127.0.0.1:${await closedPort()}`], tls: { ca: 'ca.pem' } };
  const given = { log: { level: 'silent' }, plugins: { amqp: { port: 0 }, 'auth-ldap': ldap } };
  const assembly = await Assembly.of(await checkConfig(given, join(folder, 'warren.yaml')));
  await expect(BrokerNode.launch(assembly)).rejects.toThrow(join(folder, 'ca.pem'));
});

test.for([
  ['text', Buffer.from('HTTP/1.1 400 Bad Request\r\n\r\n').toString('hex')],
  ['an endless length', '3080020102'],
  ['a length of many bytes', '3089ffffffffffffffffff'],
  ['an empty message', '3000'],
  ['no operation', '3003020102'],
  ['a bind result with no code', '30050201026100'],
  ['a result of another kind', '300c02010265070a010004000400'],
  ['a notice of disconnection', '300c02010078070a013404000400'],
])('a server that answers with %s admits nobody, and harms nobody', async ([, hex]) => {
  const server = net.createServer((socket) => {
    socket.on('error', () => {}).once('data', () => socket.end(Buffer.from(hex, 'hex')));
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  onTestFinished(() => void server.close());
  const servers = [`ldap://127.0.0.1:${server.address().port}`];
  const broker = await startBroker({ plugins: { 'auth-ldap': { servers, vhostAccess: true } } });
  await expect(connect(broker, { user: 'ada' })).rejects.toThrow('403');
  await connect(broker);
});
