import { once } from 'node:events';
import { get } from 'node:https';
import { json } from 'node:stream/consumers';
import { expect, test } from 'vitest';
import { issue, serverFiles } from '../../support/certificates.js';
import { connectTo } from '../../support/clients.js';
import { setUp } from './client.js';

const authority = issue({ CN: 'Test CA' });
const ca = authority.cert;

test('the API is served over TLS, and its health check knows when the certificate ends', async () => {
  const { broker, api } = await setUp({ tls: serverFiles(authority) });
  const target = { ...broker.address('http/tls'), path: '/api/whoami', auth: 'guest:guest' };
  const [response] = await once(get({ ...target, ca, agent: false }), 'response');
  expect(await json(response)).toMatchObject({ name: 'guest' });
  expect(await api.status('GET', 'health/checks/certificate-expiration/0/days')).toBe(200);
  expect(await api.status('GET', 'health/checks/certificate-expiration/1/weeks')).toBe(503);
});

test('a connection is listed with its version of TLS and its certificate', async () => {
  const amqp = { tls: { ...serverFiles(authority), clientCertificates: 'required' } };
  const { broker, api } = await setUp({}, { plugins: { amqp } });
  const { cert, key } = issue({ O: 'Shop', CN: 'ann' }, authority);
  const login = { username: 'guest', password: 'guest' };
  await connectTo(broker, 'amqp/tls', { tls: { ca, cert, key }, login });
  expect(await api.get('connections?sort=ssl')).toMatchObject([
    { ssl: false, ssl_protocol: null, peer_cert_subject: null },
    { ssl_protocol: 'tlsv1.3', peer_cert_subject: 'CN=ann,O=Shop', peer_cert_issuer: 'CN=Test CA' },
  ]);
});
