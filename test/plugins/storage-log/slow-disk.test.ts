import { describe, expect, it, onTestFinished } from 'vitest';
import { connect, drain, openChannel, publish, put } from '../../support/broker.js';
import { brokerOn } from './simulated-broker.js';
import { SimulatedDisk } from './simulated-disk.js';

const MIB = 1024 * 1024;

async function setUp(config) {
  const disk = new SimulatedDisk();
  const broker = await brokerOn(disk, config, { segmentSize: MIB });
  let resume = () => {};
  onTestFinished(() => {
    resume();
    return broker.close();
  });
  /** Holds up every sync, until the function that it returns is called. */
  const stall = () => {
    disk.stall = new Promise((resolve) => {
      resume = resolve;
    });
    return resume;
  };
  return { broker, disk, stall, ch: await openChannel(broker) };
}

/** Takes several round trips, in which the broker would do whatever it has been asked to. */
async function settled(ch) {
  for (let trip = 0; trip < 50; trip++) await ch.prefetch(0);
}

describe('a disk that does not keep up', () => {
  it.each([
    ['persistent', true],
    ['transient', false],
  ])('stops the reading of %s messages, while consumers go on', async (_, persistent) => {
    const { broker, stall, ch } = await setUp();
    await Promise.all(['flooded', 'other'].map((name) => ch.assertQueue(name)));
    await put(ch, 'other', ['waiting'], { persistent: true });
    const queued = async () => (await ch.checkQueue('flooded')).messageCount;

    const resume = stall();
    const flood = Array(60).fill(Buffer.alloc(MIB));
    const confirms = put(await openChannel(broker), 'flooded', flood, { persistent });
    await expect.poll(queued).toBeGreaterThanOrEqual(32);
    await settled(ch);
    expect(await queued()).toBeLessThan(36);
    expect(await drain(ch, 'other')).toEqual(['waiting']);

    resume();
    expect(await confirms).toEqual(flood.map(() => 'ack'));
  });

  it.each([
    ['queue', (ch) => ch.assertQueue('new'), ''],
    [
      'delayed exchange',
      (ch) =>
        ch.assertExchange('new', 'x-delayed-message', {
          arguments: { 'x-delayed-type': 'fanout' },
        }),
      'new',
    ],
  ])('holds back a confirm until the %s itself is stored', async (_, declare, exchange) => {
    const { broker, disk, ch } = await setUp({ plugins: { 'delayed-message': {} } });
    disk.fault = (operation, path) =>
      operation === 'sync' && path.endsWith('catalog') ? 'EIO' : undefined;
    await expect(declare(await (await connect(broker)).createChannel())).rejects.toThrow();
    const options = { persistent: true, headers: { 'x-delay': 60_000 } };
    expect(await publish(ch, exchange, 'new', 'early', options)).toBe('nack');
    disk.fault = () => undefined;
    expect(await publish(ch, exchange, 'new', 'late', options)).toBe('ack');
  });
});
