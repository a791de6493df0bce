// An auth server, and a broker that asks it. Each user may use the queues named after them.
import { once } from 'node:events';
import { createServer } from 'node:http';
import type { AddressInfo } from 'node:net';
import { text } from 'node:stream/consumers';
import amqp from 'amqplib';
import { createBroker } from 'warrenmq';

const passwords = new Map([['ada', 'secret']]);

function allows(question: string | undefined, fields: URLSearchParams): boolean {
  const username = fields.get('username') ?? '';
  if (question === '/user') return passwords.get(username) === fields.get('password');
  if (question === '/vhost') return fields.get('vhost') === '/';
  return fields.get('name')?.startsWith(`${username}.`) ?? false;
}

const server = createServer(async (request, response) => {
  const fields = new URLSearchParams(await text(request));
  response.end(allows(request.url, fields) ? 'allow' : 'deny');
}).listen(0, '127.0.0.1');
await once(server, 'listening');
const base = `http://127.0.0.1:${(server.address() as AddressInfo).port}`;

const broker = await createBroker({
  log: { level: 'error' },
  plugins: {
    amqp: { port: 0 },
    'auth-http': {
      userPath: `${base}/user`,
      vhostPath: `${base}/vhost`,
      resourcePath: `${base}/resource`,
    },
  },
});

const connection = await amqp.connect(`amqp://ada:secret@127.0.0.1:${broker.address('amqp').port}`);
const channel = (await connection.createChannel()).on('error', () => {});
for (const queue of ['ada.inbox', 'bob.inbox']) {
  const outcome = await channel.assertQueue(queue).then(
    () => 'declared',
    () => 'refused',
  );
  console.log(`${queue} was ${outcome}`);
}

await connection.close();
await broker.close();
server.close();
