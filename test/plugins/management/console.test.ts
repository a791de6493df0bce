import { expect, test } from 'vitest';
import { put, setUp } from '../../support/broker.js';

async function managed() {
  const { broker, ch } = await setUp({ plugins: { management: {} } });
  const get = (path, headers) =>
    fetch(`http://127.0.0.1:${broker.address('http').port}${path}`, { headers });
  const topology = async (name = '') => {
    const authorization = `Basic ${btoa('guest:guest')}`;
    return (await get(`/api/topology/%2F?name=${name}`, { authorization })).json();
  };
  return { ch, get, topology };
}

test('the console is served without a login, and refers to no other origin', async () => {
  const { get } = await managed();
  const page = await get('/');
  expect(page.headers.get('content-security-policy')).toContain("default-src 'none'");
  const files = [...(await page.text()).matchAll(/(?:href|src)="(.*?)"/g)].map(([, file]) => file);
  expect(files).toEqual(['icon.svg', 'console.css', 'console.js']);
  for (const file of files) expect((await get(`/${file}`)).status).toBe(200);
});

test('the topology has bindings, and dead-letter and alternate exchanges', async () => {
  const { ch, topology } = await managed();
  await ch.assertExchange('rest', 'fanout');
  await ch.assertExchange('orders', 'topic', { alternateExchange: 'rest' });
  await ch.assertQueue('billing', { deadLetterExchange: 'rest' });
  await ch.bindQueue('billing', 'orders', 'paid');
  await ch.bindQueue('billing', 'orders', 'refunded');
  await put(ch, 'billing', 'ab');

  const { nodes, links, omitted } = await topology();
  const drawn = links.map(({ from, kind, to, keys }) =>
    [nodes[from].name, kind, nodes[to].name, ...keys].join(' '),
  );
  expect(drawn.sort()).toEqual([
    'billing dead-letter rest',
    'orders alternate rest',
    'orders binding billing paid refunded',
  ]);
  expect(nodes).toHaveLength(3);
  expect(nodes).toContainEqual(expect.objectContaining({ name: 'billing', messages: 2 }));
  expect(omitted).toBe(0);
});

test('a large topology is cut short and says so, and a name brings any part into view', async () => {
  const { ch, topology } = await managed();
  const names = Array.from({ length: 200 }, (_, index) => `queue-${100 + index}`);
  await Promise.all(names.map((name) => ch.assertQueue(name)));
  await Promise.all(names.map((name) => ch.bindQueue(name, 'amq.fanout', '')));

  const whole = await topology();
  expect(whole.nodes).toHaveLength(80);
  expect(whole.omitted).toBe(121);
  expect((await topology('queue-299')).nodes).toMatchObject([
    { name: 'queue-299' },
    { name: 'amq.fanout', omitted: 199 },
  ]);
});
