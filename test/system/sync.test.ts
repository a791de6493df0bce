// The simulated disk shows that the storage asks for the right syncs. This shows that the real one
// passes them on to the kernel, and that the client's answer waits for them.
import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { openRaw } from '../support/amqp.js';
import { scratchDirectory } from '../support/broker.js';
import { bin, launchBroker } from '../support/process.js';

const CALLS = 'trace=write,writev,pwrite64,pwritev,fdatasync,fsync';
/** Long enough that a broker which did not wait would answer first. */
const SLOW_SYNC = 'inject=fdatasync:delay_enter=100000';

/** The calls in the order of their ends. Another thread's call cuts a line of strace in two. */
function finished(trace) {
  const begun = new Map();
  return trace.split('\n').flatMap((line) => {
    const [, thread, call = ''] = /^(\d+) +(.*)/.exec(line) ?? [];
    if (!call.endsWith('<unfinished ...>'))
      return call.startsWith('<...') ? begun.get(thread) : call;
    begun.set(thread, call);
    return [];
  });
}

test('a declaration, a confirm and a commit are answered only after fdatasync', async () => {
  const directory = scratchDirectory();
  const [config, trace, data] = ['warren.json', 'trace', 'data'].map((one) => join(directory, one));
  // With no sync by the clock, each one that is seen has been asked for.
  const plugins = { 'storage-log': { syncInterval: 60_000 } };
  writeFileSync(config, JSON.stringify({ portOffset: 'free', data, plugins }));
  const strace = ['strace', '-fD', '-o', trace, '-yy', '-s', '4096', '-e', CALLS, '-e', SLOW_SYNC];
  const client = await openRaw(
    await launchBroker([...strace, ...bin('warren'), 'start', '--config', config]),
  );

  /** What befell the file that `text` was first written to, up to the next answer to the client. */
  function storyOf(text) {
    const calls = finished(readFileSync(trace, 'utf8'));
    const first = calls.findIndex((call) => call.includes(text) && call.includes(data));
    const file = /<.*?>/.exec(calls[first])?.[0];
    const answer = calls.findIndex((call, at) => at > first && call.includes('<TCP'));
    const own = calls.slice(first, Math.max(0, answer)).filter((call) => call.includes(file));
    return own.map((call) => (call.startsWith('fdatasync') ? 'sync' : 'write')).join(' ');
  }
  const persistent = (body) => ({ key: 'the-queue', body, properties: { deliveryMode: 2 } });

  await client.call(1, 'queue.declare', { queue: 'the-queue', durable: true });
  await expect.poll(() => storyOf('the-queue')).toMatch(/^(write )+sync/);

  await client.call(1, 'confirm.select');
  client.publish(1, persistent('the-confirmed'));
  await client.next('basic.ack');
  await expect.poll(() => storyOf('the-confirmed')).toMatch(/^(write )+sync/);

  await client.call(2, 'channel.open');
  await client.call(2, 'tx.select');
  client.publish(2, persistent('the-committed'));
  await client.call(2, 'tx.commit');
  await expect.poll(() => storyOf('the-committed')).toMatch(/^(write )+sync/);

  const directorySyncs = readFileSync(trace, 'utf8').match(/ fsync\(\d+<.*storage\/log-\w+>/g);
  expect(directorySyncs, "the segment's name is synced too").not.toBeNull();
});
