import { once } from 'node:events';
import { expect, test } from 'vitest';
import { connect, openChannel, put } from '../support/broker.js';
import { bin, execute, startProcess } from '../support/process.js';

async function watchedProcess(alarms, limits = {}) {
  const broker = await startProcess({ alarms, limits, plugins: { prometheus: {} } });
  const ctl = async (...args) =>
    (await execute([...bin('warrenctl'), '--data', broker.data, ...args])).stdout;
  const shown = async () => {
    const metrics = await fetch(`http://127.0.0.1:${broker.ports.prometheus}/metrics`);
    return {
      log: broker.stderr.match(/\w+ alarm (raised|cleared)/g)?.at(-1),
      status: (await ctl('status')).match(/.*alarm on node/g),
      metrics: (await metrics.text()).match(/^rabbitmq_alarms_\w+(?= 1$)/gm),
    };
  };
  return { broker, ctl, shown };
}

test('memory that a consumer holds raises the alarm, which clears once it acks', async () => {
  // Within the default budget, the messages would go to the disk before the mark is reached.
  const { broker, shown } = await watchedProcess({ memoryHighWatermark: '200MB' }, { memory: 2e9 });
  const worker = await openChannel(broker);
  await worker.assertQueue('q');
  let [received, acking] = [0, false];
  await worker.consume('q', () => {
    received++;
    if (acking) worker.ackAll();
  });
  const connection = await connect(broker);
  const publisher = await connection.createConfirmChannel();
  const blocked = once(connection, 'blocked');
  const confirms = put(publisher, 'q', Array(200).fill(Buffer.alloc(1_000_000)));
  expect(await blocked).toEqual(['low on memory']);
  await expect.poll(shown).toEqual({
    log: 'memory alarm raised',
    status: [expect.stringContaining('Memory alarm')],
    metrics: ['rabbitmq_alarms_memory_used_watermark'],
  });

  acking = true;
  worker.ackAll();
  expect(new Set(await confirms)).toEqual(new Set(['ack']));
  await expect.poll(() => received).toBe(200);
  await expect.poll(shown).toEqual({ log: 'memory alarm cleared', status: null, metrics: null });
});

test('a disk alarm shows in the log, the status and the metrics', async () => {
  const { ctl, shown } = await watchedProcess({ diskFreeLimit: '100000TB' });
  await expect.poll(shown).toEqual({
    log: 'disk alarm raised',
    status: [expect.stringContaining('Free disk space alarm')],
    metrics: ['rabbitmq_alarms_free_disk_space_watermark'],
  });
  await ctl('set_disk_free_limit', '1kB');
  await expect.poll(shown).toEqual({ log: 'disk alarm cleared', status: null, metrics: null });
});
