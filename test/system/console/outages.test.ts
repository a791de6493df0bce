import { once } from 'node:events';
import { connect, createServer } from 'node:net';
import { pipeline } from 'node:stream';
import { expect, onTestFinished, test } from 'vitest';
import { openChannel, put } from '../../support/broker.js';
import { startProcess } from '../../support/process.js';
import { loggedIn, openTab } from './operator.js';

test('under a frozen broker every page says that its figures are stale, until it answers', async () => {
  const { broker, ch, page, dialog, press, sees } = await loggedIn();
  await ch.assertQueue('jobs');
  await page.goto('/#/queues/%2F/jobs');
  await press('Purge');
  await sees('0 ready messages will be lost.', dialog);
  broker.child.kill('SIGSTOP');
  await dialog.locator('[type=submit]').click();
  await sees('It may still do this later.', dialog);
  await page.keyboard.press('Escape');

  const state = page.getByTitle('Pause or resume updates');
  for (const link of await page
    .getByRole('navigation', { name: 'Sections' })
    .getByRole('link')
    .all()) {
    await link.click();
    await link.and(page.locator('[aria-current]')).waitFor();
    await sees(/These figures are stale: they are from \d\d:\d\d:\d\d/);
    await state.getByText('Stale').waitFor();
  }
  broker.child.kill('SIGCONT');
  await state.getByText('Live').waitFor();
  await page.getByText('These figures are stale').waitFor({ state: 'detached' });
});

test('a late answer leaves the next dialog open, and a late refusal is reported', async () => {
  const { ch, page, dialog, press, sees } = await loggedIn();
  await ch.assertQueue('jobs');
  await page.goto('/#/queues/%2F/jobs');
  const requests = [];
  await page.route(/\/contents$/, (request) => void requests.push(request));
  for (const count of [1, 2]) {
    await press('Purge');
    await dialog.locator('[type=submit]').click();
    await expect.poll(() => requests).toHaveLength(count);
    await page.keyboard.press('Escape');
    await dialog.waitFor({ state: 'detached' });
  }
  await press('Delete');
  await requests[0].continue();
  await sees('Queue purged.', page);
  expect(await dialog.count()).toBe(1);
  await requests[1].abort();
  await sees('Purge has failed. The broker does not answer.', page);
});

test('the trace resumes after a restart that the page has not seen, or says that it is off', async () => {
  const plugins = { management: {}, tracing: {} };
  let broker = await startProcess({ plugins });
  // The page keeps its address, while each broker takes free ports.
  const proxy = createServer((socket) => {
    pipeline(socket, connect(broker.ports.http, '127.0.0.1'), socket, () => {});
  });
  await once(proxy.listen(0, '127.0.0.1'), 'listening');
  onTestFinished(() => void proxy.close());
  const { page, follow, logIn, press, row, sees } = await openTab(
    `http://127.0.0.1:${proxy.address().port}`,
  );
  async function send(prefix, count) {
    const ch = await openChannel(broker);
    await ch.assertQueue('jobs');
    for (let n = 1; n <= count; n++) await put(ch, 'jobs', 'x', { messageId: `${prefix}-${n}` });
  }

  await logIn('guest', 'guest');
  await follow('Trace');
  await sees('Tracing is off. Switch it on');
  await page.getByRole('switch').click();
  await sees('Tracing is on');
  await send('before', 3);
  await row('before-3').first().waitFor();

  await press('Live');
  await broker.stop();
  broker = await startProcess({ plugins, data: broker.data });
  await send('after', 5);
  await press('Paused');
  await row('after-1').first().waitFor();
  await row('after-5').first().waitFor();
  expect(await row('before').count()).toBe(0);
});
