import { randomUUID } from 'node:crypto';
import { onTestFinished } from 'vitest';

// The RabbitMQ to compare with runs on this machine, and RABBITMQ_PORTS names its AMQP and HTTP
// ports. A test touches only a vhost and a user that it has made.

const [amqpPort, httpPort] = process.env.RABBITMQ_PORTS?.split(',') ?? [];

export const rabbit = httpPort && { url: `amqp://127.0.0.1:${amqpPort}` };
export const ALL_RIGHTS = { configure: '.*', write: '.*', read: '.*' };

export async function manage(method, path, body) {
  const response = await fetch(`http://127.0.0.1:${httpPort}/api/${path}`, {
    method,
    headers: { authorization: `Basic ${btoa('guest:guest')}`, 'content-type': 'application/json' },
    body: body && JSON.stringify(body),
  });
  if (!response.ok) throw new Error(`RabbitMQ answers ${method} ${path} with ${response.status}`);
  return response;
}

async function borrow(kind, fields) {
  const name = `warren-${kind}-${randomUUID().slice(0, 8)}`;
  await manage('PUT', `${kind}s/${name}`, fields(name));
  onTestFinished(() => manage('DELETE', `${kind}s/${name}`));
  return name;
}

/** The name of a new vhost, open to `guest`, which is deleted when the test ends. */
export async function borrowVhost() {
  const vhost = await borrow('vhost', () => ({}));
  await manage('PUT', `permissions/${vhost}/guest`, ALL_RIGHTS);
  return vhost;
}

/** The name, and password, of a new user with these rights, who is deleted when the test ends. */
export async function borrowUser(vhost, rights) {
  const user = await borrow('user', (password) => ({ password, tags: '' }));
  await manage('PUT', `permissions/${vhost}/${user}`, rights);
  return user;
}
