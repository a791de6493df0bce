import { execFileSync } from 'node:child_process';
import { once } from 'node:events';
import { readFileSync } from 'node:fs';
import { type Browser, chromium } from 'playwright-core';
import { afterAll, beforeAll, expect, onTestFinished, test } from 'vitest';
import { collect, connect, drain, openChannel, publish, put } from '../support/broker.js';
import { startProcess } from '../support/process.js';

let browser: Browser;

beforeAll(async () => {
  const executablePath = execFileSync('which', ['chromium'], { encoding: 'utf8' }).trim();
  browser = await chromium.launch({ executablePath, args: ['--disable-gpu', '--disable-quic'] });
});

afterAll(() => browser?.close());

/** A broker, and a tab at its console. A script error or an outside request fails the test. */
async function visit(plugins = {}) {
  const broker = await startProcess({
    plugins: { management: { samples: { interval: 1 } }, ...plugins },
  });
  const origin = `http://127.0.0.1:${broker.ports.http}`;
  const page = await browser.newPage({ baseURL: origin });
  const faults = [];
  page.on('pageerror', (error) => faults.push(error.stack));
  page.on('console', (line) => /Content Security/.test(line.text()) && faults.push(line.text()));
  page.on('request', (sent) => sent.url().includes(origin) || faults.push(sent.url()));
  onTestFinished(async () => {
    await page.close();
    expect(faults).toEqual([]);
  });
  await page.goto('/');
  return { broker, page, ...operator(page), ch: await openChannel(broker) };
}

async function loggedIn(plugins) {
  const visitor = await visit(plugins);
  await visitor.logIn('guest', 'guest');
  await visitor.heading('Overview');
  return visitor;
}

/** What a person does on a page, in the words that the page uses. */
function operator(page) {
  const dialog = page.getByRole('dialog');
  const press = (name, within = page) => within.getByRole('button', { name, exact: true }).click();
  const heading = (name) => page.getByRole('heading', { name, exact: true, level: 1 }).waitFor();

  async function fill(fields, within = dialog) {
    for (const [label, value] of Object.entries(fields)) {
      const input = within.getByLabel(label, { exact: true });
      if (value === true) await input.check();
      else if (value.option) await input.selectOption(value.option);
      else await input.fill(value);
    }
  }
  async function submit() {
    await dialog.locator('[type=submit]').click();
    await dialog.waitFor({ state: 'detached' });
  }
  return {
    dialog,
    press,
    heading,
    fill,
    submit,
    row: (text) => page.getByRole('row').filter({ hasText: text }),
    sees: (text, within = page.getByRole('main')) => within.getByText(text).first().waitFor(),
    follow: (name) => page.getByRole('link', { name, exact: true }).first().click(),
    async act(label, fields = {}, within = page) {
      await press(label, within);
      await fill(fields);
      await submit();
    },
    async logIn(Username, Password) {
      await fill({ Username, Password }, page);
      await page.keyboard.press('Enter');
    },
  };
}

test('logging in takes the right password, sets no cookie, and lasts until logging out', async () => {
  const { page, logIn, heading, press } = await visit();
  await logIn('guest', 'wrong');
  await page.getByRole('alert').waitFor();
  await logIn('guest', 'guest');
  await heading('Overview');
  await page.reload();
  await heading('Overview');
  expect(await page.context().cookies()).toEqual([]);

  await press('Log out');
  await page.getByLabel('Password').waitFor();
  expect(await page.evaluate(() => sessionStorage.length)).toBe(0);
});

test('an operator declares, binds, publishes, gets, purges, unbinds and deletes', async () => {
  const { ch, page, act, follow, press, fill, submit, heading, sees, row } = await loggedIn();
  await follow('Queues');
  await press('New queue');
  await press('x-max-length');
  await fill({ Name: 'invoices', 'Value of x-max-length': '5' });
  await submit();
  await heading('invoices');
  await ch.assertQueue('invoices', { maxLength: 5 });

  await follow('Exchanges');
  await act('New exchange', { Name: 'orders', Type: { option: 'topic' } });
  const routes = page.getByRole('region', { name: 'Routes to' });
  await act('Add binding', { Name: 'invoices', 'Routing key': 'order.#' }, routes);
  await act('Publish', { 'Routing key': 'order.paid', Payload: 'Grüße' });

  await follow('invoices');
  await act('Get messages');
  await sees('Grüße');
  expect(await drain(ch, 'invoices')).toEqual(['Grüße']);

  await put(ch, 'invoices', 'abc');
  await act('Purge');
  expect((await ch.checkQueue('invoices')).messageCount).toBe(0);

  await act('Unbind', {}, row('order.#'));
  await publish(ch, 'orders', 'order.paid', 'unroutable');
  expect(await drain(ch, 'invoices')).toEqual([]);

  await act('Delete');
  await sees('There are no queues.');
});

test('a refusal is shown in the form, which keeps what was typed', async () => {
  const { ch, dialog, follow, press, fill, sees } = await loggedIn();
  await ch.assertQueue('jobs', { durable: false });
  await follow('Queues');
  await press('New queue');
  await fill({ Name: 'jobs' });
  await press('Declare');
  await sees("inequivalent arg 'durable'", dialog);
  expect(await dialog.getByLabel('Name').inputValue()).toBe('jobs');
});

test('names, headers and payloads are text, whatever they hold', async () => {
  const { ch, page, act, follow, heading, sees } = await loggedIn();
  const markup = '<img src=x onerror=alert(1)> a/b?c#d%2F';
  await ch.assertQueue(markup);
  await ch.bindQueue(markup, 'amq.direct', markup);
  await put(ch, markup, [`body ${markup}`], { headers: { [markup]: markup } });
  await follow('Topology');
  await page.getByRole('link', { name: `queue ${markup}` }).click();
  await heading(markup);
  await act('Get messages');
  await sees(`body ${markup}`);
  expect(await page.locator('main img').count()).toBe(0);
});

test('an administrator sets up a vhost and a user, who sees only what its tag allows', async () => {
  const { broker, page, act, follow, press, logIn, heading } = await loggedIn();
  await follow('Virtual hosts');
  await act('New virtual host', { Name: 'shop' });
  await follow('Users');
  await act('New user', { Name: 'ada', Password: 'pässword', management: true });
  await act('Set permission', { 'Virtual host': { option: 'shop' } });
  await act('Edit', { policymaker: true });
  await connect(broker, { user: 'ada', password: 'pässword', vhost: 'shop' });

  await follow('Overview');
  await press('Log out');
  await logIn('ada', 'pässword');
  await heading('Overview');
  const menu = await page.getByRole('navigation').getByRole('link').allTextContents();
  expect(menu).toContain('Policies');
  expect(menu).not.toContain('Users');
});

test('changing one’s own password keeps the session', async () => {
  const { page, act, follow, row } = await loggedIn();
  await page.goto('/#/users/guest');
  await act('Edit', { 'New password': 'another' });
  await follow('Exchanges');
  await row('amq.topic').waitFor();
});

test('a policy applies to a queue that exists', async () => {
  const { ch, follow, press, fill, submit, row } = await loggedIn();
  await ch.assertQueue('capped');
  await follow('Policies');
  await press('New policy');
  await press('max-length');
  await fill({ Name: 'short', Pattern: '^cap', 'Value of max-length': '2' });
  await submit();
  await row('max-length: 2').waitFor();
  await put(ch, 'capped', 'abc');
  expect(await drain(ch, 'capped')).toEqual(['b', 'c']);
});

test('a consumer leads to its channel and its connection, which can be closed', async () => {
  const { ch, page, act, row, sees } = await loggedIn();
  await ch.assertQueue('jobs');
  await collect(ch, 'jobs', { consumerTag: 'worker-1' });
  await page.goto('/#/queues/%2F/jobs');
  await row('worker-1').getByRole('link', { name: '->' }).click();
  await page.getByRole('region', { name: 'Details' }).getByRole('link', { name: '->' }).click();
  await sees('amqplib');
  await Promise.all([once(ch, 'close'), act('Close')]);
  await sees('There are no connections.');
});

test('the overview follows the traffic, and says when the broker is gone', async () => {
  const { broker, ch, page, sees } = await loggedIn();
  await ch.assertQueue('backlog');
  await put(ch, 'backlog', 'abcdefg');
  await sees('no consumer', page.getByRole('region', { name: 'Longest queues' }));
  await sees(/^7$/, page.getByRole('region', { name: 'Queued messages' }));
  await broker.stop();
  await sees('The broker does not answer.');
});

test('exported definitions can be imported again', async () => {
  const { ch, page, press, dialog, submit } = await loggedIn();
  await ch.assertQueue('kept');
  const [download] = await Promise.all([
    page.waitForEvent('download'),
    press('Export definitions'),
  ]);
  const buffer = readFileSync(await download.path());
  await ch.deleteQueue('kept');
  await press('Import definitions');
  const file = { name: 'definitions.json', mimeType: 'application/json', buffer };
  await dialog.getByLabel('Definitions file').setInputFiles(file);
  await submit();
  await ch.checkQueue('kept');
});

test('a plugin that is enabled brings its page: delayed messages', async () => {
  const { ch, page, act, follow, row, sees } = await loggedIn();
  await follow('Plugins');
  await act('Enable', {}, row('delayed-message'));
  await ch.assertExchange('later', 'x-delayed-message', {
    arguments: { 'x-delayed-type': 'fanout' },
  });
  await publish(ch, 'later', 'reminder', 'body', { headers: { 'x-delay': 3_600_000 } });
  await follow('Delayed messages');
  await act('Cancel', {}, row('reminder'));
  await sees('There is nothing to show.');

  await follow('Plugins');
  await act('Disable', {}, row('delayed-message'));
  await page.getByRole('link', { name: 'Delayed messages' }).waitFor({ state: 'detached' });
});

test('the trace shows each event once, as it happens', async () => {
  const { ch, page, follow, row, sees } = await loggedIn({ tracing: {} });
  await ch.assertQueue('jobs');
  await follow('Trace');
  await page.getByRole('switch').click();
  await sees('Tracing is on');
  await put(ch, 'jobs', 'a', { messageId: 'first' });
  await sees('first');
  const events = await row('first').count();
  await put(ch, 'jobs', 'b', { messageId: 'second' });
  await sees('second');
  expect(await row('first').count()).toBe(events);

  await page.getByRole('searchbox').fill('second');
  await expect.poll(() => row('first').count()).toBe(0);
});

test('among 10,000 queues, one is found by keyboard, and no answer holds them all', async () => {
  const { ch, page, heading, sees, row } = await loggedIn();
  const names = Array.from({ length: 10_000 }, (_, index) => `queue-${10_000 + index}`);
  await Promise.all(names.map((name) => ch.assertQueue(name, { durable: false })));
  await Promise.all(names.map((name) => ch.bindQueue(name, 'amq.direct', name)));
  const sizes = [];
  page.on('response', (answer) => sizes.push(Number(answer.headers()['content-length'] ?? 0)));
  const { keyboard } = page;

  await keyboard.type('gq');
  await sees('1–50 of 10,000');
  await keyboard.type('/queue-1999');
  await sees('10 of 10,000 queues');
  for (const key of ['ArrowDown', 'j', 'j', 'k', 'Enter']) await keyboard.press(key);
  await heading('queue-19991');

  await keyboard.press('Control+k');
  await keyboard.type('amq.dir');
  await page.getByRole('option', { name: 'amq.direct' }).waitFor();
  await keyboard.press('Enter');
  await row('queue-10000').waitFor();

  await keyboard.type('gt');
  await sees('more are not drawn');
  await keyboard.type('/queue-15555');
  await sees('9,999 more bound');
  expect(Math.max(...sizes)).toBeLessThan(200_000);
});

test('the theme follows the system until it is switched, and is then remembered', async () => {
  const { page, press, heading } = await loggedIn();
  const scheme = () => page.evaluate(() => getComputedStyle(document.body).colorScheme);
  await page.emulateMedia({ colorScheme: 'dark' });
  await page.reload();
  await heading('Overview');
  expect(await scheme()).toBe('dark');
  await press('Light theme');
  await page.reload();
  await heading('Overview');
  expect(await scheme()).toBe('light');
});
