import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import mqtt from 'mqtt';
import { afterAll, beforeAll, expect, onTestFinished, test } from 'vitest';
import { createTestBroker } from 'warrenmq/testing';
import { apiOf, EVERYTHING } from '../../plugins/management/client.js';
import { connectRhea, openReceiver, openSender } from '../../protocols/amqp10/clients.js';
import { connectClient, read } from '../../protocols/stream/clients.js';
import { collect, openChannel, put } from '../../support/broker.js';
import { writeFiles } from '../../support/plugins.js';
import { loggedIn, openTab } from './operator.js';

const MARKUP = '<img src=x onerror=alert(1)> ?/#';
const STREAM = { arguments: { 'x-queue-type': 'stream' } };
const numbers = (length) => Array.from({ length }, (_, index) => index);

let broker;
let data;
let api;

beforeAll(async () => {
  data = mkdtempSync(join(tmpdir(), 'warren-test-'));
  const fixed = {
    'src-uri': 'amqp://',
    'src-queue': 'a',
    'dest-uri': 'amqp://',
    'dest-queue': 'b',
  };
  broker = await createTestBroker({
    data,
    log: { level: 'silent' },
    plugins: {
      management: { pathPrefix: '/mq' },
      shovel: { shovels: { fixed } },
      federation: {},
      'audit-log': {},
      stream: {},
      mqtt: {},
    },
  });
  api = apiOf(broker, 'guest', 'guest', '/mq');
});

afterAll(async () => {
  await broker?.close();
  rmSync(data, { recursive: true, force: true });
});

/** A tab under the path prefix, at the page that the menu has by this title. */
async function open(title, user = 'guest') {
  const tab = await openTab(`http://127.0.0.1:${broker.address('http').port}`);
  await tab.page.goto('/mq/');
  await tab.logIn(user, user);
  await tab.follow(title);
  await tab.heading(title);
  const main = tab.page.getByRole('main');
  return {
    ...tab,
    main,
    card: (name) => main.getByRole('region', { name, exact: true }),
    buttons: (within) => within.getByRole('button').allTextContents(),
  };
}

const cells = (row) => row.getByRole('cell').allInnerTexts();
const withPassword = (password) => broker.url.replace('guest@', `${password}@`);

async function addUser(name, tags, rights = EVERYTHING) {
  await api.put(`users/${name}`, { password: name, tags });
  await api.put(`permissions/%2F/${name}`, rights);
}

test('streams show their offsets and lag, and are browsed from an offset or a time', async () => {
  const { page, card, sees, follow, heading, fill, press, dialog } = await open('Streams');
  await sees('There are no streams.');
  const ch = await openChannel(broker);
  await ch.assertQueue(MARKUP, STREAM);
  const bodies = numbers(120).map((offset) => `body-${offset}`);
  await put(ch, MARKUP, bodies);
  await broker.clock.advance(2000);
  const between = broker.clock.now();
  await put(ch, MARKUP, ['<b>late</b>']);
  await ch.prefetch(1);
  const got = await collect(ch, MARKUP, {
    consumerTag: 'slow',
    arguments: { 'x-stream-offset': 100 },
  });
  await expect.poll(() => got.length).toBe(1);

  const rowOf = (name) => card(name).locator('tbody tr').first();
  await expect
    .poll(() => cells(rowOf('Readers')))
    .toEqual(['slow', MARKUP, '/', expect.stringContaining('AMQP 0-9-1'), '101', '20']);
  await expect
    .poll(async () => (await cells(rowOf('Streams'))).slice(3))
    .toEqual(['121', expect.stringMatching(/KiB/), '0', '120', '1', '20']);

  await follow(MARKUP);
  await heading(MARKUP);
  const messages = card('Messages');
  await sees('body-49', messages);
  await press('Next', messages);
  await sees('body-50', messages);
  await fill({ 'From offset': '117' }, messages);
  await page.keyboard.press('Enter');
  await expect.poll(() => messages.locator('tbody tr').count()).toBe(4);

  const time = await page.evaluate(
    (now) => new Date(now - new Date().getTimezoneOffset() * 60_000).toJSON().slice(0, 19),
    between,
  );
  await fill({ 'From offset': '' }, messages);
  // The input drops seconds that are zero, which `fill` would take for a failure.
  await messages
    .getByLabel('Or from time')
    .evaluate((input, value) => Object.assign(input, { value }), time);
  await press('Show', messages);
  await expect.poll(() => messages.locator('tbody tr').count()).toBe(1);
  await page.reload();
  await press('Open', messages);
  await sees('<b>late</b>', dialog);
});

test('a shovel is added, shows why it fails, and is restarted and deleted', async () => {
  const ch = await openChannel(broker);
  await ch.assertQueue('in');
  await put(ch, 'in', 'xy');
  const { page, main, act, press, fill, refused, submit, row, sees, buttons, dialog } =
    await open('Shovels');
  const ends = { 'Source URI': 'amqp://', 'Source queue': 'in', 'Destination queue': 'out' };
  await press('New shovel');
  await fill({ Name: 'good', ...ends, 'Destination URI': 'nonsense' });
  await refused('dest-uri');
  expect(await dialog.getByLabel('Destination URI').getAttribute('aria-invalid')).toBe('true');
  await fill({ 'Destination URI': broker.url });
  await submit();
  await sees('running', row('good'));
  await sees(/^2$/, row('good'));
  await expect.poll(async () => (await ch.checkQueue('out')).messageCount).toBe(2);

  await press('New shovel');
  await fill({ Name: 'good', ...ends, 'Destination URI': withPassword('hunter2') });
  await refused('That name is taken.');
  await fill({ Name: `wrong ${MARKUP}` });
  await submit();
  await sees('ACCESS_REFUSED', main.locator('tbody tr').nth(1));
  await sees(MARKUP, main.locator('tbody tr').first());
  expect(await page.content()).not.toContain('hunter2');
  expect(await buttons(row('fixed'))).toEqual(['Restart']);

  for (const name of ['fixed', 'good']) {
    const answer = page.waitForResponse(new RegExp(`/${name}/restart`));
    await press('Restart', row(name));
    expect((await answer).status()).toBe(204);
  }
  await act('Delete', {}, row(MARKUP));
  await row(MARKUP).waitFor({ state: 'detached' });
  expect(await api.names('parameters/shovel')).toEqual(['good']);
  await api.delete('parameters/shovel/%2F/good');
});

test('an upstream is added and deleted, and its link shows why it fails', async () => {
  const { page, card, act, press, sees } = await open('Federation');
  await sees('There are no links.');
  await act('New upstream', { Name: 'paris', URI: withPassword('hunter2') });
  await sees('paris', card('Upstreams'));
  await api.put('exchanges/%2F/news', { type: 'topic' });
  const definition = { 'federation-upstream': 'paris' };
  await api.put('policies/%2F/federate', { pattern: '^news$', definition });
  await sees('ACCESS_REFUSED', card('Federation'));
  expect(await page.content()).not.toContain('hunter2');
  await press('Restart');
  await sees('The link restarts.', page);
  await act('Delete');
  await sees('There are no upstreams.');
  await sees('There are no links.');
});

test('a parameter is edited without showing or losing its password', async () => {
  const { page, card, act, press, fill, submit, refused, dialog, sees } = await open('Parameters');
  const path = 'parameters/federation-upstream/%2F/rome';
  const uri = withPassword('hunter2');
  await press('New parameter');
  await fill({ Component: 'federation-upstream', Name: 'rome', Value: '{' });
  await refused('is not JSON');
  await fill({ Value: JSON.stringify({ uri, 'max-hops': 1 }) });
  await submit();
  await sees('running');
  await act('New global parameter', { Name: 'site', Value: '{"token": "hunter2"}' });
  await sees('[redacted]', card('Global parameters'));

  await press('Edit');
  const shown = await dialog.getByLabel('Value').inputValue();
  expect(shown + (await page.content())).not.toContain('hunter2');
  await fill({ Value: shown.replace('127.0.0.1', 'localhost') });
  await refused('write its secret in full');
  await fill({ Value: shown.replace('"max-hops": 1', '"max-hops": 2') });
  await submit();
  expect((await api.get(path)).value).toEqual({ uri, 'max-hops': 2 });

  await sees('"max-hops":2');
  await press('Edit');
  await api.put(path, { value: { uri, 'max-hops': 3 } });
  await refused('Someone else has changed');
  await press('Back');
  await act('Delete');
  await sees('There are no parameters.');
});

test('the audit trail is filtered, and pages through entries that share a time', async () => {
  const names = numbers(120).map((number) => `audited-${number}`);
  await api.post('definitions/%2F', { queues: names.map((name) => ({ name, durable: true })) });
  await expect
    .poll(async () => (await api.get('audit?type=queue&text=audited&limit=200')).length)
    .toBe(120);
  const { main, fill, press, sees, dialog } = await open('Audit trail');
  await sees('audited');
  await fill({ 'Any text': 'audited', Event: 'queue', User: 'nobody' }, main);
  await press('Show');
  await sees('Nothing matches.');
  await fill({ User: 'guest' }, main);
  await press('Show');

  const subjects = () => main.locator('tbody td:nth-child(3)').allInnerTexts();
  const newestFirst = names.toReversed();
  for (const start of [0, 50, 100]) {
    if (start > 0) await press('Next');
    await expect.poll(subjects).toEqual(newestFirst.slice(start, start + 50));
  }
  expect(await main.getByRole('button', { name: 'Next' }).isDisabled()).toBe(true);
  await press('Open');
  await sees('queue.created', dialog);
});

test('a connection shows its links, its publishers and consumers, or its client id', async () => {
  const ch = await openChannel(broker);
  await ch.assertQueue('ticks', STREAM);
  await ch.assertQueue('jobs');
  const rhea = await connectRhea(broker, { container_id: 'till-7' });
  await openSender(rhea, { name: 'orders-out', target: '/exchanges/amq.fanout' });
  await openReceiver(rhea, { name: 'jobs-in', source: '/queues/jobs' });
  const client = await connectClient(broker);
  await client.declarePublisher({ stream: 'ticks', publisherRef: 'ticker' });
  await read(client, { stream: 'ticks' });
  const device = await mqtt.connectAsync({
    ...broker.address('mqtt'),
    clientId: 'sensor-42',
    username: 'guest',
    password: 'guest',
  });
  onTestFinished(() => device.endAsync(true));

  const { page, card, row, sees } = await open('Connections');
  await sees('sensor-42');
  await row('till-7').getByRole('link').click();
  await sees('/exchanges/amq.fanout', row('orders-out'));
  await sees('receiving', row('jobs-in'));
  expect(await card('Publishers').count()).toBe(0);

  for (const [kind, title] of [
    ['publishers', 'Publishers'],
    ['consumers', 'Consumers'],
  ]) {
    const [{ connection_details }] = await api.get(`stream/${kind}`);
    await page.goto(`/mq/#/connections/${encodeURIComponent(connection_details.name)}`);
    await sees('ticks', card(title));
  }

  await page.goto('/mq/#/connections?filter=sensor-4');
  await sees(/^1 of \d+ connections$/);
  await sees('sensor-42');
});

test('a monitor gets no button that can only fail, and pages and searches on a phone', async () => {
  await addUser('mona', 'monitoring', { configure: '', write: '', read: '' });
  const value = {
    'src-uri': 'amqp://',
    'src-queue': 'c',
    'dest-uri': 'amqp://',
    'dest-queue': 'd',
  };
  await api.put('parameters/shovel/%2F/watched', { value });
  const queues = numbers(60).map((number) => ({
    name: `log-${100 + number}`,
    durable: true,
    ...STREAM,
  }));
  await api.post('definitions/%2F', { queues });

  const { page, card, row, buttons, follow, heading, sees, press } = await open('Shovels', 'mona');
  await sees('watched');
  expect(await buttons(row('watched'))).toEqual([]);
  expect(await buttons(page.locator('.page-head'))).toEqual([]);
  expect(await row('fixed').count()).toBe(0);
  expect(await page.getByRole('link', { name: /^(Parameters|Audit trail)$/ }).count()).toBe(0);
  await follow('Federation');
  await sees('There are no links.');
  expect(await card('Upstreams').count()).toBe(0);

  await follow('Streams');
  await page.setViewportSize({ width: 400, height: 700 });
  await press('Next', card('Streams'));
  await sees('log-159');
  await page.keyboard.press('/');
  await page.keyboard.type('log-107');
  await sees(/^1 of \d+ rows$/);
  expect(await page.evaluate(() => document.documentElement.scrollWidth)).toBe(400);
  await page.keyboard.press('ArrowDown');
  await page.keyboard.press('Enter');
  await heading('log-107');
  await sees('No reader has stored an offset.');
  expect(await card('Messages').count()).toBe(0);
});

test("the Plugins page shows a plugin's fault and failing job, and leads to its failing parameter", async () => {
  const folder = writeFiles({
    'hook.mjs': `export default { name: 'hook', setup(ctx) {
      ctx.parameter('webhook', { start() { throw new Error('the <b>endpoint</b> is gone'); } });
      ctx.job('uplink', { start() { throw new Error('no route to it'); } });
      ctx.route('POST /trip', { tag: 'management', handle() {
        setTimeout(() => { throw new Error('in a timer'); });
      } });
    } };`,
  });
  const { broker, follow, sees, row } = await loggedIn({ [join(folder, 'hook.mjs')]: {} });
  await apiOf(broker).put('parameters/webhook/%2F/billing', { value: {} });
  await apiOf(broker).post('trip');
  await follow('Plugins');
  await sees(/hook has had 1 fault.*in a timer/);
  await sees(/“billing” in vhost \/: the <b>endpoint<\/b> is gone/);
  await sees(/hook has 1 failing job. “uplink” on node .*: no route to it/);
  await follow('1 failing parameter');
  await sees('failed', row('billing'));
  await sees('the <b>endpoint</b> is gone');
});
