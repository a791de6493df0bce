import { once } from 'node:events';
import { totalmem } from 'node:os';
import { describe, expect, it, onTestFinished, vi } from 'vitest';
import {
  collect,
  connect,
  openChannel,
  put,
  scratchDirectory,
  setUp,
  startBroker,
  texts,
} from '../../support/broker.js';

async function resourcesWith(alarms) {
  const setup = vi.fn();
  await startBroker({ alarms, use: [{ name: 'spy', setup }] });
  return setup.mock.calls[0][0].host.resources();
}

describe('an alarm', () => {
  it.each([
    ['memory', 'set_vm_memory_high_watermark', ['absolute', '1MiB'], ['0.9']],
    ['disk', 'set_disk_free_limit', ['100000TB'], ['1kB']],
  ])('for %s blocks publishers, and lets consumers go on', async (resource, command, low, high) => {
    const { broker, ch } = await setUp({ data: scratchDirectory() });
    await ch.assertQueue('work');
    await put(ch, 'work', ['before']);
    const connection = await connect(broker);
    const publisher = await connection.createConfirmChannel();

    await broker.command(command, ...low);
    const confirms = put(publisher, 'work', ['during']);
    expect(await once(connection, 'blocked')).toEqual([`low on ${resource}`]);
    const received = await collect(ch, 'work');
    await expect.poll(() => texts(received)).toEqual(['before']);

    await Promise.all([once(connection, 'unblocked'), broker.command(command, ...high)]);
    expect(await confirms).toEqual(['ack']);
    await expect.poll(() => texts(received)).toEqual(['before', 'during']);
  });

  it('holds from the first message, on a node that starts short of space', async () => {
    const alarms = { diskFreeLimit: '100000TB' };
    const connection = await connect(await startBroker({ data: scratchDirectory(), alarms }));
    (await connection.createChannel()).sendToQueue('any', Buffer.from('first'));
    expect(await once(connection, 'blocked')).toEqual(['low on disk']);
  });

  it('does not let a blocked publisher hold up a stop', async () => {
    const broker = await startBroker({ alarms: { memoryHighWatermark: 0 } });
    const ch = await openChannel(broker);
    const confirms = put(ch, 'any', ['never']);
    await once(ch.connection, 'blocked');
    await broker.close();
    expect(await confirms).toEqual(['nack']);
  });
});

describe('a watermark', () => {
  it.each([
    ['50MB', 50e6],
    ['2 GiB', 2 ** 31],
    ['1.5gb', 1.5e9],
    ['512M', 2 ** 29],
    ['1Gi', 2 ** 30],
    ['1000', 1000],
    [123_456, 123_456],
  ])('of %s is %d bytes', async (diskFreeLimit, bytes) => {
    expect((await resourcesWith({ diskFreeLimit })).disk.limit).toBe(bytes);
  });

  it("is a share of the container's memory, if that is less than the machine's", async () => {
    const limit = vi.spyOn(process, 'constrainedMemory').mockReturnValue(1e9);
    onTestFinished(() => limit.mockRestore());
    const { memory, disk } = await resourcesWith({ diskFreeLimit: { relative: 1.5 } });
    expect([memory.limit, disk.limit]).toEqual([0.6e9, 1.5e9]);
    limit.mockReturnValue(2 ** 63);
    expect((await resourcesWith({ memoryHighWatermark: 1 })).memory.limit).toBe(totalmem());
  });

  it.each(['lots', '5 parsecs', -1, 1.5])('of %s is refused', async (memoryHighWatermark) => {
    await expect(startBroker({ alarms: { memoryHighWatermark } })).rejects.toThrow(
      /alarms\.memoryHighWatermark: /,
    );
  });
});
