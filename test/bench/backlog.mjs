// Large backlogs: the memory that they take, a restart after kill -9, the drain, and the disk use
// after it, while another queue keeps a few messages from all through the fill.
//
//   npm run bench -- backlog [JOB...] [--share 0.1] [--port-offset N]
import { compile } from './bench.mjs';
import { diskUse, load, openChannel, Steps, until } from './steps.mjs';

const generator = compile('amqp/load.c');
const steps = new Steps();

async function fill(options) {
  const channel = await openChannel(steps.broker);
  await channel.assertQueue('old');
  const keep = () => channel.sendToQueue('old', Buffer.from('kept'), { persistent: true });
  const keeping = setInterval(keep, 20);
  await load(generator, steps.broker, options).finally(() => clearInterval(keeping));
}

const backlog = (whole, size, persistent) => async (share) => {
  const count = whole * share;
  const name = `${count} x ${size} B${persistent ? '' : ', transient'}`;
  const drain = { drain: count, size, ack: 100 };
  await steps.measure(`${name}: fill`, () => fill({ fill: count, size, persistent }));
  if (persistent) await steps.restart(`${name}: restart`);
  await steps.measure(`${name}: drain`, () => load(generator, steps.broker, drain));
  await steps.measure(`${name}: reclaim`, () => until(() => diskUse(steps.broker) < 10));
};

await steps.run({
  small: backlog(10_000_000, 100, 1),
  large: backlog(2_000_000, 1024, 1),
  'small-transient': backlog(10_000_000, 100, 0),
  'large-transient': backlog(2_000_000, 1024, 0),
});
