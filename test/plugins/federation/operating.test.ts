import { expect, test } from 'vitest';
import { put } from '../../support/broker.js';
import { linkedSites, startSite } from './rig.js';

async function withHttp(more) {
  const site = await startSite('b', { plugins: { rabbitmq_federation_management: {} }, ...more });
  const call = (method, path, body, user = 'guest') =>
    fetch(`http://127.0.0.1:${site.broker.address('http').port}/api/${path}`, {
      method,
      headers: { authorization: `Basic ${btoa(`${user}:${user}`)}` },
      body: body && JSON.stringify(body),
    });
  return {
    ...site,
    call,
    get: async (path, user) => (await call('GET', path, undefined, user)).json(),
  };
}

test.each([
  ['federation-upstream', {}, /uri/],
  ['federation-upstream', { uri: 'amqp://', 'max-hops': 0 }, /max-hops/],
  ['federation-upstream', { uri: 'amqp://', colour: 1 }, /colour/],
  ['federation-upstream-set', [{ exchange: 'x' }], /upstream/],
  ['policy', { 'federation-upstream': 1 }, /expected text/],
  ['policy', { 'federation-upstream-pattern': '(' }, /federation-upstream-pattern/],
  ['policy', { 'federation-upstream': 'a', 'federation-upstream-set': 'b' }, /cannot also/],
])('a %s of %j is refused', async (kind, value, reason) => {
  const { ctl } = await startSite('b');
  const words = kind === 'policy' ? ['set_policy', 'p', 'x'] : ['set_parameter', kind, 'p'];
  await expect(ctl(...words, value)).rejects.toThrow(reason);
});

test('a pattern and a set choose among the upstreams, and follow their changes', async () => {
  const { a, b } = await linkedSites();
  const chosen = async () => (await b.status()).map((row) => row.upstream + row.upstream_exchange);
  await b.upstream(a, { exchange: '1' }, 'eu-');
  await b.ctl('set_policy', 'federate', '^x$', { 'federation-upstream-pattern': '^eu' });
  await expect.poll(chosen).toEqual(['eu-1']);
  await b.ctl('set_policy', 'federate', '^x$', { 'federation-upstream-set': 's' });
  await expect.poll(chosen).toEqual([]);
  const members = [{ upstream: 'a' }, { upstream: 'a', exchange: '2' }, { upstream: 'none' }];
  await b.ctl('set_parameter', 'federation-upstream-set', 's', members);
  await expect.poll(chosen).toEqual(['ax', 'a2']);
});

test('a failure shows in routes and events without the password, and a restart ends it', async () => {
  const events = [];
  let host;
  const setup = (ctx) => {
    host = ctx.host;
    ctx.on('event', (event) => events.push(event));
  };
  const [a, b] = [await startSite('a'), await withHttp({ use: [{ name: 'watch', setup }] })];
  const uri = `amqp://link:s3cret@${new URL(a.broker.url).host}`;
  await b.federate('^x$', a, { uri, 'reconnect-delay': 3600 });
  await b.reaches('error');
  const [row] = await b.get('federation-links/state/down');
  expect(row).toMatchObject({ upstream: 'a', error: expect.stringContaining('ACCESS_REFUSED') });
  const failing = () => host.failingJobs();
  expect(await failing()).toMatchObject([{ plugin: 'federation', error: row.error }]);
  await a.addUser('link');
  await a.ctl('change_password', 'link', 's3cret');
  const restart = (id) => b.call('DELETE', `federation-links/vhost/%2f/${id}/${row.node}/restart`);
  expect([(await restart('none')).status, (await restart(row.id)).status]).toEqual([404, 204]);
  await b.reaches('running');
  await expect.poll(failing).toEqual([]);
  expect(await b.get('federation-links/%2f/state/down')).toEqual([]);
  await b.ctl('clear_policy', 'federate');
  const ours = () => events.filter(({ type }) => type.startsWith('federation.link.'));
  await expect
    .poll(() => ours().map(({ type, data }) => data.status ?? type))
    .toEqual(['starting', 'error', 'running', 'federation.link.removed']);
  expect(JSON.stringify([row, events])).not.toContain('s3cret');
});

test("a link has only its user's rights", async () => {
  const b = await withHttp();
  await b.ctl('add_vhost', 'private');
  await b.addUser('maker');
  await b.ctl('set_user_tags', 'maker', 'policymaker', 'monitoring');
  const set = async (component, value) =>
    (await b.call('PUT', `parameters/${component}/%2f/u`, { value }, 'maker')).ok;
  expect(await set('federation-upstream', { uri: 'amqp:///private' })).toBe(false);
  expect(await set('federation-upstream', { uri: 'amqp://', 'trust-user-id': true })).toBe(false);

  // Nor does a set get the rights of the operator who has defined its upstream.
  await b.upstream(b, { uri: 'amqp:///private' }, 'u');
  expect(await set('federation-upstream-set', [{ upstream: 'u', exchange: 'secrets' }])).toBe(true);
  await b.ctl('set_policy', 'federate', '^x$', { 'federation-upstream-set': 'u' });
  await b.reaches('error');
  await b.ctl('clear_permissions', 'maker');
  expect(await b.get('federation-links', 'maker')).toEqual([]);
});

test('a link that may not write to its queue leaves the messages upstream', async () => {
  const [a, b] = [await startSite('a'), await withHttp()];
  await a.addUser('link');
  await b.addUser('maker');
  await b.ctl('set_user_tags', 'maker', 'policymaker');
  await b.ctl('set_permissions', 'maker', '', '', '');
  for (const site of [a, b]) await site.ch.assertQueue('q');
  await put(a.ch, 'q', ['m']);
  const value = { uri: `amqp://link:link@${new URL(a.broker.url).host}` };
  await b.call('PUT', 'parameters/federation-upstream/%2f/u', { value }, 'maker');
  await b.ctl('set_policy', 'federate', '^q$', { 'federation-upstream': 'u' });
  await b.ch.consume('q', () => {});
  await b.reaches('error');
  expect([await a.depth('q'), await b.depth('q')]).toEqual([1, 0]);
});
