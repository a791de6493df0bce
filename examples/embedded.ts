// A broker inside an application: in memory, on a free port, with a plugin of the application's own.
import amqp from 'amqplib';
import { createBroker, type Plugin } from 'warrenmq';

const audit: Plugin = {
  name: 'audit',
  setup(ctx) {
    ctx.on('routed', (message, { queues }) => {
      console.log(`${message.body} went to ${queues.map(({ name }) => name).join(', ')}`);
    });
  },
};

const broker = await createBroker({ plugins: { amqp: { port: 0 } }, use: [audit] });
const { host, port } = broker.address('amqp');

const connection = await amqp.connect(`amqp://${host}:${port}`);
const channel = await connection.createConfirmChannel();
await channel.assertQueue('greetings');
channel.sendToQueue('greetings', Buffer.from('hello'));
await channel.waitForConfirms();
await connection.close();

await broker.close();
