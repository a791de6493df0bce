import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { scratchDirectory } from '../support/broker.js';
import { issue } from '../support/certificates.js';
import { execute, root, startProcess } from '../support/process.js';

async function succeed(argv) {
  const { status, stdout, stderr } = await execute(argv);
  expect([status, stderr]).toEqual([0, '']);
  return stdout;
}

test('mosquitto_pub and mosquitto_sub work in each version, at each QoS, and over TLS', async () => {
  const authority = issue({ CN: 'Test CA' });
  const { cert, key } = issue({ CN: 'broker' }, authority);
  const directory = scratchDirectory();
  const tls = {};
  for (const [name, text] of Object.entries({ cert, key, ca: authority.cert })) {
    tls[name] = join(directory, name);
    writeFileSync(tls[name], text);
  }
  const { ports } = await startProcess({ plugins: { mqtt: { tls } } });
  const plain = ['-p', ports.mqtt];
  for (const [version, ...to] of [
    ['mqttv31', ...plain],
    ['mqttv311', ...plain],
    ['mqttv5', '-p', ports['mqtt/tls'], '--cafile', tls.ca],
  ]) {
    const common = ['-h', '127.0.0.1', '-V', version, ...to];
    const sub = ['mosquitto_sub', ...common, '-i', version, '-c', '-q', '2', '-t', `${version}/#`];
    await succeed([...sub, '-E']);
    for (const qos of ['2', '1', '0']) {
      const message = ['-t', `${version}/${qos}`, '-m', 'grüße', '-q', qos];
      await succeed(['mosquitto_pub', ...common, ...message]);
    }
    const lines = await succeed([...sub, '-C', '3', '-W', '60', '-F', '%t %q %p']);
    const expected = [0, 1, 2].map((qos) => `${version}/${qos} ${qos} grüße`);
    expect(lines.trim().split('\n').sort()).toEqual(expected);
  }
});

test('paho and stomp.py exchange messages, over TCP and WebSocket', async () => {
  const { ports } = await startProcess({ plugins: { stomp: {}, 'web-mqtt': {} } });
  const script = join(root, 'test/system/paho-and-stomp.py');
  const output = await succeed(['/usr/bin/python3', script, JSON.stringify(ports)]);
  const exchanged = ['1.0', '1.1', '1.2'].flatMap((version) => [
    `paho got to/mqtt from ${version}`,
    `stomp.py got /topic/to.stomp for ${version}`,
  ]);
  expect(output.trim().split('\n')).toEqual(exchanged);
});
