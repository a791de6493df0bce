// A request and its reply, in STOMP over WebSocket. It needs the plugin web-stomp.
import { Client } from '@stomp/stompjs';
import { WebSocket } from 'ws';

// A browser has a WebSocket of its own.
Object.assign(globalThis, { WebSocket });

async function connect(): Promise<Client> {
  const client = new Client({ brokerURL: process.env.STOMP_URL ?? 'ws://127.0.0.1:15674/ws' });
  await new Promise((resolve, reject) => {
    client.onConnect = resolve;
    client.onStompError = (frame) => reject(new Error(frame.body));
    client.onWebSocketError = (event) => reject(event.error);
    client.activate();
  });
  return client;
}

const destination = '/queue/example.shout';

const server = await connect();
server.subscribe(
  destination,
  (request) => {
    server.publish({ destination: request.headers['reply-to']!, body: request.body.toUpperCase() });
    request.ack();
  },
  { ack: 'client-individual', 'prefetch-count': '10' },
);

const caller = await connect();
const reply = await new Promise<string>((resolve) => {
  // Naming a temporary queue subscribes to it, so the library knows of no subscription.
  caller.onUnhandledMessage = (message) => resolve(message.body);
  caller.publish({ destination, body: 'hello', headers: { 'reply-to': '/temp-queue/replies' } });
});
console.log(`the reply is ${reply}`);

await Promise.all([caller.deactivate(), server.deactivate()]);
