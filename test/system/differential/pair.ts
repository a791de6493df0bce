import { randomUUID } from 'node:crypto';
import { afterAll, beforeAll } from 'vitest';
import { createTestBroker } from 'warrenmq/testing';

const [amqpPort, httpPort] = process.env.RABBITMQ_PORTS?.split(',') ?? [];

export const noRabbit = httpPort === undefined;
export const vhost = `differential-${randomUUID().slice(0, 8)}`;

async function manage(method, path, body) {
  const response = await fetch(`http://127.0.0.1:${httpPort}/api/${path}`, {
    method,
    headers: { authorization: `Basic ${btoa('guest:guest')}`, 'content-type': 'application/json' },
    body: body && JSON.stringify(body),
  });
  if (!response.ok) throw new Error(`RabbitMQ answers ${method} ${path} with ${response.status}`);
}

/** Our broker and the RabbitMQ on this machine, each with a vhost that is only for this file. */
export function usePair() {
  const pair = { rabbit: { url: `amqp://127.0.0.1:${amqpPort}` } };
  const all = { configure: '.*', write: '.*', read: '.*' };
  beforeAll(async () => {
    pair.warren = await createTestBroker({ log: { level: 'silent' } });
    await pair.warren.command('add_vhost', vhost);
    await pair.warren.command('set_permissions', '-p', vhost, 'guest', ...Object.values(all));
    await manage('PUT', `vhosts/${vhost}`, {});
    await manage('PUT', `permissions/${vhost}/guest`, all);
  });
  afterAll(async () => {
    await pair.warren.close();
    await manage('DELETE', `vhosts/${vhost}`);
  });
  return pair;
}
