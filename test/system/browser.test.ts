import { execSync } from 'node:child_process';
import { once } from 'node:events';
import { createServer } from 'node:http';
import { join } from 'node:path';
import { chromium } from 'playwright-core';
import { expect, onTestFinished, test } from 'vitest';
import { root, startProcess } from '../support/process.js';
import { webSocketUrl } from '../support/stomp.js';

const LIBRARIES = ['@stomp/stompjs/bundles/stomp.umd.js', 'mqtt/dist/mqtt.min.js'];

/** A broker, and a Chromium page from this machine that has loaded both client libraries. */
async function setUp() {
  const broker = await startProcess({ plugins: { 'web-stomp': {}, 'web-mqtt': {} } });
  const site = createServer((request, response) => {
    // A sandboxed page has the origin `null`, as one that a foreign site embeds can have.
    if (request.url === '/sandboxed')
      response.setHeader('content-security-policy', 'sandbox allow-scripts');
    response.setHeader('content-type', 'text/html').end('<!doctype html><title>Chat</title>');
  });
  await once(site.listen(0, '127.0.0.1'), 'listening');
  onTestFinished(() => void site.close());
  const browser = await chromium.launch({
    executablePath: execSync('command -v chromium', { encoding: 'utf8' }).trim(),
    args: ['--disable-gpu', '--disable-quic', '--disable-background-networking'],
  });
  onTestFinished(() => browser.close());
  const page = await browser.newPage();
  async function visit(path) {
    await page.goto(`http://127.0.0.1:${site.address().port}${path}`);
    for (const library of LIBRARIES)
      await page.addScriptTag({ path: join(root, 'node_modules', library) });
  }
  const urls = { stomp: webSocketUrl(broker, 'web-stomp'), mqtt: webSocketUrl(broker, 'web-mqtt') };
  return { page, visit, urls };
}

test('a page exchanges text and bytes between STOMP and MQTT', async () => {
  const { page, visit, urls } = await setUp();
  await visit('/');
  const sent = [[...Buffer.from('grüße €')], [0, 255, 10, 10, 0], [...Buffer.alloc(150_000, '€')]];
  await page.evaluate(
    async ({ urls, sent }) => {
      const received = { stomp: [], mqtt: [] };
      window.received = received;
      const overMqtt = await mqtt.connectAsync(urls.mqtt, { protocolVersion: 5 });
      overMqtt.on('message', (_, body) => received.mqtt.push([...body].join()));
      await overMqtt.subscribeAsync('to/mqtt', { qos: 1 });
      const overStomp = new StompJs.Client({ brokerURL: urls.stomp });
      await new Promise((onConnect) => Object.assign(overStomp, { onConnect }).activate());
      const note = ({ binaryBody }) => received.stomp.push(binaryBody.join());
      overStomp.subscribe('/topic/to.stomp', note, { receipt: 'subscribed' });
      await new Promise((resolve) => overStomp.watchForReceipt('subscribed', resolve));
      for (const bytes of sent) {
        overStomp.publish({ destination: '/topic/to.mqtt', binaryBody: Uint8Array.from(bytes) });
        await overMqtt.publishAsync('to/stomp', Uint8Array.from(bytes), { qos: 1 });
      }
    },
    { urls, sent },
  );
  const expected = sent.map((bytes) => bytes.join());
  await expect.poll(() => page.evaluate('received')).toEqual({ stomp: expected, mqtt: expected });
});

test('a page of no known origin cannot be guest in either protocol', async () => {
  const { page, visit, urls } = await setUp();
  await visit('/sandboxed');
  const refusals = await page.evaluate(async (urls) => {
    const connectHeaders = { login: 'guest', passcode: 'guest' };
    const overStomp = new StompJs.Client({ brokerURL: urls.stomp, connectHeaders });
    const frame = await new Promise((onStompError) =>
      Object.assign(overStomp, { onStompError }).activate(),
    );
    const error = await mqtt.connectAsync(urls.mqtt, {}, false).catch((error) => error);
    return [frame.body, error.message];
  }, urls);
  expect(refusals).toEqual(["Access refused for user 'guest'", expect.stringMatching(/refused/)]);
});
