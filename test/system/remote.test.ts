import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { scratchDirectory } from '../support/broker.js';
import { bin, execute, startProcess } from '../support/process.js';

const warrenctl = (args, env) => execute([...bin('warrenctl'), ...args], { env });

async function remoteNode() {
  const broker = await startProcess({ plugins: { management: {}, prometheus: {} } });
  const at = (login, port = broker.ports.http) => `http://${login}127.0.0.1:${port}`;
  const remote = (...args) => warrenctl(['--url', at('guest:guest@'), ...args]);
  return { broker, at, remote };
}

test('warrenctl --url gives the output and the exit status of the local command', async () => {
  const { broker, remote } = await remoteNode();
  expect((await remote('add_vhost', 'v')).status).toBe(0);
  for (const args of [['list_vhosts'], ['list_queues', '-p', 'none'], ['no_such_command']]) {
    expect(await remote(...args)).toEqual(await warrenctl(['--data', broker.data, ...args]));
  }
  const file = join(scratchDirectory(), 'definitions.json');
  await remote('export_definitions', file);
  await remote('delete_vhost', 'v');
  expect((await remote('import_definitions', file)).status).toBe(0);
  expect(readFileSync(file, 'utf8')).toContain('"v"');
  expect((await remote('-s', 'list_vhosts')).stdout).toContain('v\n');
});

test('warrenctl keeps every digit of a 64-bit integer, locally and with --url', async () => {
  const { broker, remote } = await remoteNode();
  const id = '1541815603606036481';
  await remote('set_global_parameter', 'id', id);
  const file = `{"queues":[{"vhost":"/","name":"q","arguments":{"id":${id}}}]}`;
  const path = join(scratchDirectory(), 'definitions.json');
  writeFileSync(path, file);
  await remote('import_definitions', path);
  for (const ask of [remote, (...args) => warrenctl(['--data', broker.data, ...args])]) {
    expect((await ask('list_queues', 'arguments')).stdout).toContain(`{"id",${id}}`);
    expect((await ask('export_definitions', '-')).stdout).toContain(`"value": ${id}`);
  }
});

test('warrenctl --url says what is wrong with the target, and never shows the password', async () => {
  const { broker, at, remote } = await remoteNode();
  await remote('add_user', 'ann', 'secret');
  await remote('set_user_tags', 'ann', 'monitoring');
  const failure = async (url) => {
    const { status, stderr } = await warrenctl(['--url', url, 'list_users']);
    expect(status).not.toBe(0);
    expect(stderr).not.toContain('secret');
    return stderr;
  };
  expect(await failure(at('ann:secret@'))).toMatch(/no administrator/);
  expect(await failure(at(''))).toMatch(/--username/);
  expect(await failure(at('ann:secret@', broker.ports.prometheus))).toMatch(/not the API/);
  expect(await failure('amqp://ann:secret@127.0.0.1')).toMatch(/http:\/\//);
});

test('the API is served over TLS, and knows when its certificate expires', async () => {
  const [cert, key] = ['cert.pem', 'key.pem'].map((name) => join(scratchDirectory(), name));
  const request =
    'req -x509 -newkey rsa:2048 -nodes -days 10 -subj /CN=localhost -addext subjectAltName=IP:127.0.0.1';
  await execute(['openssl', ...request.split(' '), '-out', cert, '-keyout', key]);
  const { ports } = await startProcess({ plugins: { management: { tls: { cert, key } } } });

  const env = { NODE_EXTRA_CA_CERTS: cert, WARREN_USERNAME: 'guest', WARREN_PASSWORD: 'guest' };
  const listed = await warrenctl(
    ['--url', `https://127.0.0.1:${ports['http/tls']}/`, 'list_users'],
    env,
  );
  expect(listed.stdout).toContain('guest');

  const check = async (within) => {
    const url = `http://127.0.0.1:${ports.http}/api/health/checks/certificate-expiration/${within}`;
    return (await fetch(url, { headers: { authorization: `Basic ${btoa('guest:guest')}` } }))
      .status;
  };
  expect([await check('1/weeks'), await check('1/months')]).toEqual([200, 503]);
});
