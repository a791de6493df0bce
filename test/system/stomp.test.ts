import { expect, test } from 'vitest';
import { drain, openChannel } from '../support/broker.js';
import { startProcess } from '../support/process.js';
import { bodies, connectStomp } from '../support/stomp.js';

const plugins = { stomp: {} };

test('every persistent message that got its receipt survives kill -9, in order', async () => {
  const first = await startProcess({ plugins });
  const client = await connectStomp(first);
  const send = (n) =>
    client.write('SEND', { destination: '/queue/q', persistent: true, receipt: n }, `${n}`);
  // Each burst of receipts brings more messages, so that the kill finds some on their way.
  let sent = 0;
  const topUp = () => {
    while (sent < client.frames.length + 500) send(sent++);
    if (client.frames.length > 5000) first.child.kill('SIGKILL');
  };
  client.socket.on('data', topUp);
  topUp();
  await first.exited;
  await client.hungUp();

  const receipted = client.frames.map(({ headers }) => headers['receipt-id']);
  const again = await connectStomp(await startProcess({ plugins, data: first.data }));
  await again.subscribe('/queue/q');
  await expect.poll(() => bodies(again.frames).slice(0, receipted.length)).toEqual(receipted);
});

test('a commit and a durable subscription survive kill -9, and an open transaction does not', async () => {
  const first = await startProcess({ plugins });
  const durable = { durable: true, 'auto-delete': false, 'x-queue-name': 'kept' };
  const subscriber = await connectStomp(first);
  await subscriber.subscribe('/topic/news', durable);
  await subscriber.request('DISCONNECT');
  const client = await connectStomp(first);
  for (const transaction of ['open', 'committed']) {
    client.write('BEGIN', { transaction });
    client.write(
      'SEND',
      { destination: '/topic/news', persistent: true, transaction },
      transaction,
    );
  }
  await client.request('COMMIT', { transaction: 'committed' });
  await first.stop('SIGKILL');

  const second = await startProcess({ plugins, data: first.data });
  await (await connectStomp(second)).send('/topic/news', ['later']);
  expect(await drain(await openChannel(second), 'kept')).toEqual(['committed', 'later']);
});

test('a broker that stops tells its clients why', async () => {
  const broker = await startProcess({ plugins });
  const client = await connectStomp(broker);
  expect(await broker.stop()).toBe(0);
  expect((await client.next('ERROR')).headers.message).toBe('connection_forced');
});
