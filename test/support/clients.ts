import amqp from 'amqplib';
import mqtt from 'mqtt';
import { onTestFinished } from 'vitest';
import { connectStompJs, webSocketUrl } from './stomp.js';

// One real client for each listener, all behind the same few functions. Topics are written as
// AMQP's routing keys, and a message is `{ topic, body, contentType, correlationId, colour }`.
// `subscribe` and `publish` reject when the broker refuses.

async function amqpClient(broker, listener, { login, tls }) {
  const { host, port } = broker.address(listener);
  const { plain, external } = amqp.credentials;
  const own = tls?.cert ? external() : plain('guest', 'guest');
  const credentials = login ? plain(login.username, login.password) : own;
  const url = `${tls ? 'amqps' : 'amqp'}://${host}:${port}`;
  const connection = await amqp.connect(url, { ...tls, credentials, noDelay: true });
  connection.on('error', () => {});
  onTestFinished(() => connection.connection.stream.destroy(new Error('the test is over')));
  const ch = (await connection.createConfirmChannel()).on('error', () => {});
  return {
    closed: new Promise((resolve) => connection.on('close', resolve)),
    async subscribe(topic) {
      const messages = [];
      const { queue } = await ch.assertQueue('', { exclusive: true });
      await ch.bindQueue(queue, 'amq.topic', topic);
      const add = ({ fields, content, properties: { contentType, correlationId, headers } }) => {
        const colour = headers?.colour;
        messages.push({
          topic: fields.routingKey,
          body: content,
          contentType,
          correlationId,
          colour,
        });
      };
      await ch.consume(queue, add, { noAck: true });
      return messages;
    },
    publish({ topic, body, colour, ...properties }) {
      ch.publish('amq.topic', topic, body, {
        ...properties,
        headers: { colour },
        persistent: true,
      });
      return ch.waitForConfirms();
    },
  };
}

async function stompClient(broker, listener, { login, tls }) {
  const headers = login && { login: login.username, passcode: login.password };
  const client = await connectStompJs(broker, { listener, socket: tls, headers });
  const refused = new Promise((_, reject) => {
    client.onStompError = (frame) => reject(new Error(frame.body));
  });
  refused.catch(() => {});
  const receipted = (receipt) =>
    Promise.race([refused, new Promise((resolve) => client.watchForReceipt(receipt, resolve))]);
  return {
    closed: new Promise((resolve) => {
      client.onWebSocketClose = resolve;
    }),
    async subscribe(topic) {
      const messages = [];
      const add = ({ headers, binaryBody }) =>
        messages.push({
          topic: headers.destination.replace('/topic/', ''),
          body: Buffer.from(binaryBody),
          contentType: headers['content-type'],
          correlationId: headers['correlation-id'],
          colour: headers.colour,
        });
      client.subscribe(`/topic/${topic}`, add, { receipt: 'subscribed' });
      await receipted('subscribed');
      return messages;
    },
    publish({ topic, body, contentType, correlationId, colour }) {
      const given = { 'content-type': contentType, 'correlation-id': correlationId, colour };
      const headers = { ...given, persistent: 'true', receipt: 'sent' };
      client.publish({ destination: `/topic/${topic}`, binaryBody: body, headers });
      return receipted('sent');
    },
  };
}

async function mqttClient(broker, listener, { login, tls }) {
  const { host, port } = broker.address(listener);
  const direct = `${tls ? 'mqtts' : 'mqtt'}://${host}:${port}`;
  const url = listener.startsWith('web-') ? webSocketUrl(broker, listener) : direct;
  const options = {
    ...login,
    ...tls,
    wsOptions: { ...tls },
    protocolVersion: 5,
    reconnectPeriod: 0,
  };
  const client = await mqtt.connectAsync(url, options, false);
  onTestFinished(() => client.endAsync(true));
  const closed = new Promise((resolve) => client.on('error', () => {}).on('close', resolve));
  const unlessClosed = (work) =>
    Promise.race([work, closed.then(() => Promise.reject(new Error('closed')))]);
  return {
    closed,
    async subscribe(topic) {
      const messages = [];
      client.on('message', (topic, body, { properties }) =>
        messages.push({
          topic: topic.replaceAll('/', '.'),
          body,
          contentType: properties?.contentType,
          correlationId: properties?.correlationData?.toString(),
          colour: properties?.userProperties?.colour,
        }),
      );
      const filter = topic.replaceAll('.', '/').replaceAll('*', '+');
      await unlessClosed(client.subscribeAsync(filter, { qos: 1 }));
      return messages;
    },
    publish({ topic, body, contentType, correlationId, colour }) {
      const correlationData = Buffer.from(correlationId);
      const properties = { contentType, correlationData, userProperties: { colour } };
      return unlessClosed(
        client.publishAsync(topic.replaceAll('.', '/'), body, { qos: 1, properties }),
      );
    },
  };
}

/** Connects to a listener such as `stomp` or `web-mqtt/tls`, with `{ login, tls }` if given. */
export function connectTo(broker, listener, options = {}) {
  if (listener.includes('amqp')) return amqpClient(broker, listener, options);
  return (listener.includes('stomp') ? stompClient : mqttClient)(broker, listener, options);
}

export const LISTENERS = ['amqp', 'stomp', 'mqtt', 'web-stomp', 'web-mqtt'];

/** A message with all that every protocol can carry. */
export const sample = (topic) => ({
  topic,
  body: Buffer.of(0, 255, 10, 10, 0xc3),
  contentType: 'image/png',
  correlationId: 'order:7',
  colour: 'grün',
});
