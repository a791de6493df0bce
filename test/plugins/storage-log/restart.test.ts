import { describe, expect, it } from 'vitest';
import { drain, put, scratchDirectory, setUp, startBroker } from '../../support/broker.js';

describe('a broker with storage-log', () => {
  it('keeps its topology and its unsettled persistent messages over a restart', async () => {
    const data = scratchDirectory();
    const first = await setUp({ data });
    await first.ch.assertQueue('orders');
    await put(first.ch, 'orders', ['one', 'two', 'three'], { persistent: true });
    await put(first.ch, 'orders', ['transient']);
    await first.ch.get('orders', { noAck: true });
    await first.broker.close();

    const { ch } = await setUp({ data });
    expect(await drain(ch, 'orders')).toEqual(['two', 'three']);
  });

  it('says that it needs a data directory', async () => {
    await expect(startBroker({ plugins: { 'storage-log': {} } })).rejects.toThrow(/data directory/);
  });
});
