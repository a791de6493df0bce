import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { scratchDirectory } from '../support/broker.js';
import { bin, launchBroker } from '../support/process.js';
import { connectStomp } from '../support/stomp.js';

test.each([
  [{}, { backlog: '4096', noDelay: true, keepAlive: false }],
  [
    { noDelay: false, keepAlive: true, backlog: 77 },
    { backlog: '77', noDelay: false, keepAlive: true },
  ],
])('the TCP options %o reach the operating system', async (tcp, expected) => {
  const directory = scratchDirectory();
  const [config, trace] = ['warren.json', 'trace'].map((name) => join(directory, name));
  const plugins = { amqp: { port: false }, stomp: { tcp } };
  writeFileSync(
    config,
    JSON.stringify({ portOffset: 'free', data: join(directory, 'data'), plugins }),
  );
  // With -D the broker, and not strace, is the child that gets killed when the test ends.
  const strace = ['strace', '-D', '-o', trace, '-yy', '-e', 'trace=listen,setsockopt'];
  await connectStomp(
    await launchBroker([...strace, ...bin('warren'), 'start', '--config', config]),
  );
  const calls = readFileSync(trace, 'utf8');
  expect({
    backlog: /listen\(\d+<TCP.*, (\d+)\)/.exec(calls)?.[1],
    noDelay: calls.includes('TCP_NODELAY, [1]'),
    keepAlive: calls.includes('SO_KEEPALIVE, [1]'),
  }).toEqual(expected);
});
