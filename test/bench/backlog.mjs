// Large backlogs: the memory that they take, a restart after kill -9, the drain, and the disk use
// after it, while another queue keeps a few messages from all through the fill.
//
//   npm run bench -- backlog [JOB...] [--share 0.1] [--port-offset N]
import { compile } from './bench.mjs';
import { measureDisk } from './disk-limit.mjs';
import { connect, diskUse, load, openChannel, Steps, until } from './steps.mjs';

/** After this, the broker has given back the memory that only the fill needed. */
const REST_MS = 15_000;

const generator = compile('amqp/load.c');
console.log(`The disk's own limit: ${measureDisk()}`);
const steps = new Steps();

async function fill(options) {
  const channel = await openChannel(steps.broker);
  await channel.assertQueue('old');
  const keep = () => channel.sendToQueue('old', Buffer.from('kept'), { persistent: true });
  const keeping = setInterval(keep, 20);
  await load(generator, steps.broker, options).finally(() => clearInterval(keeping));
}

/** Kills the broker, and notes the time from the start of the next to its first delivery. */
async function restart(name) {
  await steps.restart(`${name}: restart after kill -9`);
  const began = performance.now();
  const connection = await connect(steps.broker);
  const channel = await connection.createChannel();
  await channel.prefetch(1);
  await new Promise((resolve) => channel.consume('amqpload.0', resolve));
  const milliseconds = steps.broker.startedIn + performance.now() - began;
  steps.note(`${name}: first delivery`, milliseconds / 1000);
  await connection.close();
}

const backlog =
  (whole, options, { purge = false } = {}) =>
  async (share) => {
    const count = whole * share;
    const { size, persistent = 1, channels = 1 } = options;
    const name = `${count} x ${size} B${persistent ? '' : ', transient'}${channels > 1 ? ` in ${channels}` : ''}`;
    steps.note('an empty node: start', steps.broker.startedIn / 1000);
    await steps.measure(`${name}: fill`, () => fill({ fill: count, persistent, ...options }));
    await steps.rest(`${name}: at rest`, REST_MS);
    if (persistent) await restart(name);
    if (purge) {
      const channel = await openChannel(steps.broker);
      const queues = Array.from({ length: channels }, (_, number) => `amqpload.${number}`);
      await steps.measure(`${name}: purge`, () =>
        Promise.all(queues.map((queue) => channel.purgeQueue(queue))),
      );
    } else {
      const drain = { drain: count, size, ack: 100 };
      await steps.measure(`${name}: drain`, () => load(generator, steps.broker, drain));
    }
    await steps.measure(`${name}: reclaim`, () => until(() => diskUse(steps.broker) < 10));
  };

await steps.run({
  small: backlog(5_000_000, { size: 100 }),
  large: backlog(2_000_000, { size: 1024 }),
  'small-transient': backlog(5_000_000, { size: 100, persistent: 0 }),
  'large-transient': backlog(2_000_000, { size: 1024, persistent: 0 }),
  interleaved: backlog(5_000_000, { size: 100, channels: 50 }, { purge: true }),
  huge: backlog(100_000_000, { size: 16 }, { purge: true }),
});
