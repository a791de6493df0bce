// Work that is cheap to ask for and dear to do: wide fan-outs, large deletions, many policies.
import { execFile } from 'node:child_process';
import { once } from 'node:events';
import { connect as connectTcp } from 'node:net';
import { join } from 'node:path';
import { promisify } from 'node:util';
import defs from '../../../node_modules/amqplib/lib/defs.js';
import { root } from '../bench.mjs';
import { connect, openChannel, until } from '../steps.mjs';

const BURST = 1000;
const BODY_BYTES = 16;
const [FRAME_METHOD, FRAME_BODY] = [1, 3];

function plugins({ data }, ...words) {
  const program = join(root, 'dist/core/cli/warren-plugins.js');
  return promisify(execFile)(process.execPath, [program, '--data', data, ...words]);
}

async function http(broker, method, path, body) {
  broker.management ??= plugins(broker, 'enable', 'management');
  await broker.management;
  const response = await fetch(`http://127.0.0.1:${15672 + broker.offset}/api/${path}`, {
    method,
    headers: { authorization: `Basic ${btoa('guest:guest')}`, 'content-type': 'application/json' },
    body: typeof body === 'object' ? JSON.stringify(body) : body,
  });
  const text = await response.text();
  if (!response.ok) throw new Error(`${method} ${path}: ${response.status} ${text}`);
}

const range = (count, make) => Array.from({ length: count }, (_, index) => make(index));

/** Imports items of one kind, in files that are under the limit of a request. */
async function define(broker, section, count, make, vhost = '%2F') {
  for (let start = 0; start < count; start += 20_000) {
    const items = range(Math.min(20_000, count - start), (index) => make(start + index));
    await http(broker, 'POST', `definitions/${vhost}`, { [section]: items });
  }
}

const queue = (index) => ({ name: `q${index}`, durable: true, auto_delete: false, arguments: {} });
const binding = (source, destination, key = '', args = {}) => ({
  source,
  destination,
  destination_type: 'queue',
  routing_key: key,
  arguments: args,
});

async function fanOut(broker, count, source = 'amq.fanout', key = '') {
  await define(broker, 'queues', count, queue);
  await define(broker, 'bindings', count, (index) => binding(source, `q${index}`, key));
  // It is off by default, and keeps a minute of samples for each busy queue.
  await plugins(broker, 'disable', 'management');
  broker.management = undefined;
}

const openConfirmChannel = async (broker) => (await connect(broker)).createConfirmChannel();

/** Rejects if a message is nacked. */
function burst(channel, count, options, exchange = 'amq.fanout', key = '') {
  for (let sent = 0; sent < count; sent++) {
    const body = Buffer.alloc(BODY_BYTES);
    body.writeUInt16BE(sent);
    channel.publish(exchange, key, body, options);
  }
  return channel.waitForConfirms();
}

/** Takes the socket from amqplib, which would need minutes to decode millions of deliveries. */
function readFrames({ connection: { stream } }, visit) {
  let rest = Buffer.alloc(0);
  stream.removeAllListeners('readable').on('data', (chunk) => {
    const bytes = Buffer.concat([rest, chunk]);
    let at = 0;
    while (at + 8 <= bytes.length) {
      const end = at + 8 + bytes.readUInt32BE(at + 3);
      if (end > bytes.length) break;
      visit(bytes, at);
      at = end;
    }
    rest = bytes.subarray(at);
  });
}

/** Consumes all queues at once, and checks that each gives out the numbers below `BURST` in order. */
async function drain(broker, queues) {
  const consumer = await openChannel(broker);
  const next = new Uint16Array(queues);
  let [left, index] = [queues * BURST, 0];
  readFrames(consumer, (bytes, at) => {
    const payload = at + 7;
    // After the class and the method of a delivery come the length of its tag, and the tag.
    if (bytes[at] === FRAME_METHOD)
      index = Number(bytes.latin1Slice(payload + 5, payload + 5 + bytes[payload + 4]));
    if (bytes[at] !== FRAME_BODY) return;
    if (bytes.readUInt16BE(payload) !== next[index]++) throw new Error(`q${index} is out of order`);
    left--;
  });
  for (let at = 0; at < queues; at++) {
    const fields = {
      queue: `q${at}`,
      consumerTag: `${at}`,
      noAck: true,
      nowait: true,
      arguments: {},
    };
    consumer.sendImmediately(defs.BasicConsume, fields);
  }
  await until(() => left === 0);
}

/** A job that sends a burst into 3,000 queues. `prepare` resolves with the function that sends. */
const intoFanOut = (name, prepare) => async (steps, share) => {
  const queues = 3000 * share;
  await fanOut(steps.broker, queues);
  const send = await prepare(steps.broker, queues);
  await steps.bounded(`${name}, ${queues} queues`, send);
};

export const fanOutTransient = intoFanOut('transient burst', async (broker) => {
  const channel = await openConfirmChannel(broker);
  return () => burst(channel, BURST);
});

export const fanOutPersistent = intoFanOut('persistent burst', async (broker) => {
  const channel = await openConfirmChannel(broker);
  return () => burst(channel, BURST, { persistent: true });
});

export async function fanOutDrained(steps, share) {
  const queues = 3000 * share;
  await fanOut(steps.broker, queues);
  await burst(await openConfirmChannel(steps.broker), BURST);
  await steps.bounded(`drain ${queues} queues at once`, () => drain(steps.broker, queues));
}

export async function fanOutRestarted(steps, share) {
  const queues = 3000 * share;
  await fanOut(steps.broker, queues);
  await burst(await openConfirmChannel(steps.broker), BURST, { persistent: true });
  await steps.restart(`start with ${queues} backlogs`);
  await steps.bounded(`drain ${queues} queues at once`, () => drain(steps.broker, queues));
}

export const fanOutConsumed = intoFanOut('burst with consumers', async (broker, queues) => {
  const [channel, consumer] = [await openConfirmChannel(broker), await openChannel(broker)];
  const consume = (index) => consumer.consume(`q${index}`, () => {}, { noAck: true });
  await Promise.all(range(queues, consume));
  let frames = 0;
  readFrames(consumer, () => frames++);
  const FRAMES_PER_DELIVERY = 3;
  const received = () => frames === FRAMES_PER_DELIVERY * BURST * queues;
  return () => Promise.all([burst(channel, BURST), until(received)]);
});

export const fanOutPublishers = intoFanOut('500 publishers', async (broker) => {
  const channels = [];
  while (channels.length < 500) channels.push(await openConfirmChannel(broker));
  return () => Promise.all(channels.map((channel) => burst(channel, BURST / channels.length)));
});

export const fanOutTransaction = intoFanOut('persistent transaction', async (broker) => {
  await plugins(broker, 'enable', 'stomp');
  const socket = connectTcp(61613 + broker.offset, '127.0.0.1');
  socket.write('CONNECT\naccept-version:1.2\nlogin:guest\npasscode:guest\n\n\0');
  await once(socket, 'data');
  const send = 'SEND\ndestination:/exchange/amq.fanout\npersistent:true\ntransaction:t\n\nx\0';
  return async () => {
    socket.write(`BEGIN\ntransaction:t\n\n\0${send.repeat(BURST)}`);
    socket.write('COMMIT\ntransaction:t\nreceipt:done\n\n\0');
    const [reply] = await once(socket, 'data');
    socket.destroy();
    if (!`${reply}`.startsWith('RECEIPT')) throw new Error(`${reply}`);
  };
});

export const fanOutDeadLetters = intoFanOut('dead letters', async (broker) => {
  const channel = await openConfirmChannel(broker);
  await channel.assertQueue('source', { messageTtl: 0, deadLetterExchange: 'amq.fanout' });
  return async () => {
    await burst(channel, BURST, {}, '', 'source');
    await until(async () => (await channel.checkQueue('q0')).messageCount === BURST);
  };
});

export async function costlyRouter(steps, share) {
  const { broker } = steps;
  const count = 30_000 * share;
  await define(broker, 'queues', 1, queue);
  await define(broker, 'bindings', count, (index) => binding('amq.fanout', 'q0', `${index}`));
  const channel = await openConfirmChannel(broker);
  await steps.bounded(`burst through ${count} bindings`, () => burst(channel, BURST));
}

export async function deleteVhost(steps, share) {
  const { broker } = steps;
  const count = 100_000 * share;
  await http(broker, 'PUT', 'vhosts/large');
  await define(broker, 'queues', count, queue, 'large');
  await steps.bounded(`delete a vhost of ${count} queues`, () =>
    http(broker, 'DELETE', 'vhosts/large'),
  );
}

export async function closeExclusive(steps, share) {
  const count = 50_000 * share;
  const connection = await connect(steps.broker);
  const declare = async (channel) => {
    for (let left = count / 100; left > 0; left--)
      await channel.assertQueue('', { exclusive: true });
  };
  await Promise.all(range(100, () => connection.createChannel().then(declare)));
  await steps.bounded(`close with ${count} exclusive queues`, () => connection.close());
}

export async function closeConnections(steps, share) {
  const connections = [];
  while (connections.length < 1000 * share) {
    const connection = await connect(steps.broker);
    const channel = await connection.createChannel();
    await Promise.all(range(20, () => channel.assertQueue('', { exclusive: true })));
    connections.push(connection);
  }
  await steps.bounded(`close ${connections.length} connections of 20 queues`, () =>
    Promise.all(connections.map((connection) => connection.close())),
  );
}

export async function deleteBindings(steps, share) {
  const { broker } = steps;
  const count = 100_000 * share;
  const channel = await openChannel(broker);
  for (const [kind, name] of Object.entries({ Exchange: 'wide', Queue: 'q0' })) {
    await channel.assertExchange('wide', 'direct');
    await channel.assertQueue('q0');
    await define(broker, 'bindings', count, (index) => binding('wide', 'q0', `${index}`));
    await steps.bounded(`delete${kind} with ${count} bindings`, () =>
      channel[`delete${kind}`](name),
    );
  }
}

export async function switchPlugin(steps, share) {
  const count = 100_000 * share;
  await define(steps.broker, 'queues', count, queue);
  for (const action of ['enable', 'disable']) {
    await steps.bounded(`${action} a plugin, ${count} queues`, () =>
      plugins(steps.broker, action, 'deduplication'),
    );
  }
}

export async function changePolicy(steps, share) {
  const { broker } = steps;
  const count = 50_000 * share;
  const policy = (index, length = 10) => ({
    name: `p${index}`,
    pattern: `^q${index}\\d\\d$`,
    definition: { 'max-length': length },
  });
  await define(broker, 'queues', count, queue);
  await steps.bounded(`import 500 policies, ${count} queues`, () =>
    define(broker, 'policies', 500, policy),
  );
  await steps.bounded('change one', () => http(broker, 'PUT', 'policies/%2F/p7', policy(7, 20)));
  await steps.bounded('delete one', () => http(broker, 'DELETE', 'policies/%2F/p7'));
  await steps.bounded('declare 10000 queues', () =>
    define(broker, 'queues', 10_000, (index) => queue(count + index)),
  );
}

/** The size is that of the largest request, so it does not grow with the share. */
export async function exactJson(steps) {
  await http(steps.broker, 'GET', 'whoami');
  const payload = 'x'.repeat(16_000_000);
  const fields = `"routing_key":"","payload":"${payload}","payload_encoding":"string"`;
  const body = `{${fields},"properties":{"headers":{"id":9007199254740993}}}`;
  await steps.bounded('16 MB of JSON with a large integer', () =>
    http(steps.broker, 'POST', 'exchanges/%2F/amq.fanout/publish', body),
  );
}
