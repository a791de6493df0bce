import { connect as dial } from 'node:net';
import { connect as dialTls } from 'node:tls';
import { Client } from '@stomp/stompjs';
import { expect, onTestFinished, vi } from 'vitest';
import { WebSocket } from 'ws';
import { openChannel, startBroker } from './broker.js';

export function encode(command, headers = {}, body = '') {
  const given = Object.entries(headers).filter(([, value]) => value !== undefined);
  const head = given.map(([name, value]) => `${name}:${value}\n`).join('');
  return Buffer.concat([Buffer.from(`${command}\n${head}\n`), Buffer.from(body), Buffer.of(0)]);
}

/** A STOMP client that shows the exact frames. It neither escapes headers nor unescapes them. */
export class WireClient {
  frames = [];
  heartbeats = 0;
  closed = false;
  #unread = Buffer.alloc(0);
  #receipts = 0;

  constructor(socket) {
    this.socket = socket.on('error', () => {});
    socket.on('data', (chunk) => this.#parse(chunk));
    socket.on('close', () => {
      this.closed = true;
    });
    onTestFinished(() => void socket.destroy());
  }

  write(command, headers, body) {
    this.socket.write(encode(command, headers, body));
  }

  /** Takes the first frame that passes the test, once there is one. */
  async take(test = () => true) {
    await expect.poll(() => this.frames.some(test)).toBe(true);
    return this.frames.splice(this.frames.findIndex(test), 1)[0];
  }

  next(command) {
    return this.take((frame) => frame.command === command);
  }

  async messages(count) {
    const messages = [];
    while (messages.length < count) messages.push(await this.next('MESSAGE'));
    return messages;
  }

  /** Sends a frame, and resolves with its RECEIPT or its ERROR. */
  ask(command, headers, body) {
    const receipt = `r${++this.#receipts}`;
    this.write(command, { ...headers, receipt }, body);
    return this.take((frame) => frame.headers['receipt-id'] === receipt);
  }

  async request(command, headers, body) {
    expect(await this.ask(command, headers, body)).toMatchObject({ command: 'RECEIPT' });
  }

  async send(destination, bodies, headers) {
    for (const body of bodies) await this.request('SEND', { destination, ...headers }, body);
  }

  subscribe(destination, headers) {
    return this.request('SUBSCRIBE', { id: 's', destination, ...headers });
  }

  /** Resolves with CONNECTED or with an ERROR. */
  logIn(headers) {
    this.write('CONNECT', { 'accept-version': '1.2', ...headers });
    return this.take();
  }

  hungUp() {
    return expect.poll(() => this.closed).toBe(true);
  }

  #parse(chunk) {
    this.#unread = Buffer.concat([this.#unread, chunk]);
    for (;;) {
      for (; this.#unread[0] === 10; this.heartbeats++) this.#unread = this.#unread.subarray(1);
      const headEnd = this.#unread.indexOf('\n\n');
      if (headEnd < 0) return;
      const [command, ...lines] = this.#unread.toString('utf8', 0, headEnd).split('\n');
      const headers = Object.fromEntries(lines.map((line) => line.split(/:(.*)/s, 2)).reverse());
      const end = headEnd + 2 + Number(headers['content-length'] ?? 0);
      if (end + 2 > this.#unread.length) return;
      const bytes = this.#unread.subarray(headEnd + 2, end);
      this.frames.push({ command, headers, lines, bytes, body: bytes.toString() });
      this.#unread = this.#unread.subarray(end + 2);
    }
  }
}

export function dialStomp(broker) {
  const { host, port } = broker.address('stomp');
  return new WireClient(dial({ host, port, noDelay: true }));
}

export async function connectStomp(broker, headers) {
  const client = dialStomp(broker);
  expect(await client.logIn(headers)).toMatchObject({ command: 'CONNECTED' });
  return client;
}

/** A new broker, a STOMP client that has logged in, an AMQP channel and a plugin's context. */
export async function setUpStomp({ plugins, ...config } = {}) {
  const setup = vi.fn();
  const use = [{ name: 'onlooker', setup }];
  const broker = await startBroker({ ...config, use, plugins: { stomp: {}, ...plugins } });
  const [ctx] = setup.mock.lastCall;
  return { broker, ctx, client: await connectStomp(broker), ch: await openChannel(broker) };
}

export const bodies = (frames) => frames.map(({ body }) => body);

export function webSocketUrl(broker, listener, path = '/ws') {
  const { host, port } = broker.address(listener);
  return `${listener.endsWith('/tls') ? 'wss' : 'ws'}://${host}:${port}${path}`;
}

/** A TCP or TLS socket with as much of a WebSocket's face as @stomp/stompjs uses. */
function asWebSocket({ host, port }, tls) {
  const socket = tls ? dialTls({ host, port, ...tls }) : dial({ host, port, noDelay: true });
  const face = {
    readyState: WebSocket.OPEN,
    send: (data) => socket.write(Buffer.from(data)),
    close: () => socket.end(),
  };
  socket.on(tls ? 'secureConnect' : 'connect', () => face.onopen?.({}));
  socket.on('data', (chunk) => face.onmessage?.({ data: new Uint8Array(chunk).buffer }));
  socket.on('error', (error) => face.onerror?.({ error }));
  socket.on('close', () => face.onclose?.({}));
  return face;
}

/** A client of @stomp/stompjs. It rejects with the text of an ERROR frame. */
export function connectStompJs(broker, { listener = 'web-stomp', socket, headers = {} } = {}) {
  const client = new Client({
    webSocketFactory: () =>
      listener.startsWith('web-')
        ? new WebSocket(webSocketUrl(broker, listener), ['v12.stomp', 'v11.stomp'], socket)
        : asWebSocket(broker.address(listener), socket),
    connectHeaders: headers,
    reconnectDelay: 0,
  });
  onTestFinished(() => client.deactivate({ force: true }));
  return new Promise((resolve, reject) => {
    client.onConnect = () => resolve(client);
    client.onStompError = (frame) => reject(new Error(frame.body));
    client.onWebSocketError = (event) => reject(event.error);
    client.onWebSocketClose = () => reject(new Error('closed'));
    client.activate();
  });
}
