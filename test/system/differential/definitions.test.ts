import { randomUUID } from 'node:crypto';
import { readFileSync } from 'node:fs';
import { expect, onTestFinished, test } from 'vitest';
import { connect } from '../../support/broker.js';
import { operate } from '../../support/operations.js';
import { manage, rabbit } from './rabbit.js';

const sample = new URL('../../core/admin/definitions.json', import.meta.url);
const SECTIONS =
  'users vhosts permissions topic_permissions parameters policies queues exchanges bindings';

const id = randomUUID().slice(0, 8);
const [user, vhost] = [`ann-${id}`, `shop-${id}`];

/** The entries about our user and vhost, since that RabbitMQ may serve others too. */
function ours(definitions) {
  const isOurs = (entry) => [user, vhost].includes(entry.vhost ?? entry.name);
  return Object.fromEntries(
    SECTIONS.split(' ').map((name) => [name, definitions[name].filter(isOurs)]),
  );
}

const asSets = (definitions) => Object.values(ours(definitions)).map((list) => new Set(list));

async function clear() {
  await manage('DELETE', `vhosts/${vhost}`);
  await manage('DELETE', `users/${user}`);
}

test.skipIf(!rabbit)('definitions go from RabbitMQ to us and back, unchanged', async () => {
  const text = readFileSync(sample, 'utf8').replaceAll('"ann"', `"${user}"`);
  const given = ours(JSON.parse(text.replaceAll('"shop"', `"${vhost}"`)));
  // The sample also has what only an older RabbitMQ, or one with further plugins, would take.
  given.parameters = given.parameters.filter(
    ({ component }) => !component.startsWith('federation'),
  );
  given.policies[0].definition = { 'message-ttl': 1000 };
  given.bindings = given.bindings.filter(({ source }) => source !== 'amq.rabbitmq.event');
  onTestFinished(clear);
  await manage('POST', 'definitions', given);
  const before = await (await manage('GET', 'definitions')).json();
  for (const entries of asSets(before)) expect(entries.size).toBeGreaterThan(0);

  const { broker, operations } = await operate();
  await operations.definitions.import(ours(before));
  await connect(broker, { user, password: 'ann', vhost });
  const exported = await operations.definitions.export();

  await clear();
  await manage('POST', 'definitions', { ...exported, global_parameters: [], ...ours(exported) });
  expect(asSets(await (await manage('GET', 'definitions')).json())).toEqual(asSets(before));
  await connect(rabbit, { user, password: 'ann', vhost });
});
