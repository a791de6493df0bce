import { connect as connectTcp } from 'node:net';
import { describe, expect, onTestFinished, test } from 'vitest';
import { authContract, exchangeTypeContract, tryRouting } from 'warrenmq/testing';
import { drain, openChannel, put, setUp, startBroker } from '../support/broker.js';
import { execute, root } from '../support/process.js';

const having = (example, options = {}) => ({
  plugins: { [`${root}examples/plugins/${example}.ts`]: options },
});

describe('exchange-range', () => {
  const subject = { config: having('exchange-range'), type: 'x-range' };
  exchangeTypeContract(test, {
    ...subject,
    binding: { key: '1..9' },
    matching: { routingKey: '5' },
  });

  test('routes a number to the ranges that hold it', async () => {
    const reached = await tryRouting({
      ...subject,
      bindings: { small: { key: '0..10' }, large: { key: '10..99' } },
      messages: ['2.5', '10', '100', ''].map((routingKey) => ({ routingKey })),
    });
    expect(reached).toEqual([['small'], ['small', 'large'], [], []]);
  });

  test('refuses a key that is no range', async () => {
    const trial = { ...subject, bindings: { q: { key: 'ten' } }, messages: [] };
    await expect(tryRouting(trial)).rejects.toThrow("'ten' is not a range");
  });
});

test('stamp adds its headers, and counts the messages that it refuses', async () => {
  const { broker, ch } = await setUp(having('stamp', { required: ['tenant'] }));
  await ch.assertQueue('q');
  expect(await put(ch, 'q', ['bare'])).toEqual(['nack']);
  await put(ch, 'q', ['whole'], { headers: { tenant: 'a' } });
  expect((await ch.get('q')).properties.headers).toEqual({
    tenant: 'a',
    'x-publisher': 'guest',
    'x-arrived': expect.any(Number),
  });
  expect((await broker.command('count_refused')).text).toBe('1');
});

describe('auth-tenants', () => {
  const password = 'a-token-of-some-length';
  const config = having('auth-tenants', { tokens: { acme: password } });
  const queue = (name) => ({ vhost: '/', kind: 'queue', name, permission: 'read' });
  authContract(test, {
    config,
    plugin: 'auth-tenants',
    username: 'acme',
    password,
    allowed: [{ vhost: '/' }, queue('acme.jobs')],
    refused: [{ vhost: 'other' }, queue('acme2.jobs')],
  });

  test('holds an AMQP client to its own names', async () => {
    const ch = await openChannel(await startBroker(config), { user: 'acme', password });
    await ch.assertQueue('acme.jobs');
    await expect(ch.assertQueue('jobs')).rejects.toThrow('403');
  });
});

describe('line-protocol', () => {
  /** Sends text, and returns the function that gives what has come back. */
  function say(broker, text) {
    const socket = connectTcp(broker.address('line')).on('error', () => {});
    onTestFinished(() => socket.destroy());
    let heard = '';
    socket.on('data', (bytes) => (heard += bytes)).write(text);
    return () => heard;
  }

  test('shares its queues with AMQP, and says why it hangs up', async () => {
    const broker = await startBroker();
    await broker.enable(`${root}examples/plugins/line-protocol.ts`);
    const heard = say(broker, 'LOGIN guest guest\r\nPUB out two words\nSUB in\n');
    await expect.poll(heard).toBe('OK\nOK\nOK\n');
    const ch = await openChannel(broker);
    expect(await drain(ch, 'out')).toEqual(['two words']);
    await put(ch, 'in', ['a\nb']);
    await expect.poll(heard).toMatch('MSG in "a\\nb"\n');
    await broker.disable('line-protocol');
    await expect.poll(heard).toMatch(/ERR .*was disabled/);
  });

  test.each([
    ['login refused', 'LOGIN guest wrong\n'],
    ['expected LOGIN', 'PUB q text\n'],
    ['expected PUB or SUB', 'LOGIN guest guest\nGET q\n'],
    ['too long', 'x'.repeat(65_537)],
  ])('answers a mistake with "%s"', async (reason, text) => {
    const broker = await startBroker(having('line-protocol'));
    await expect.poll(say(broker, text)).toMatch(new RegExp(`ERR .*${reason}`));
    await expect.poll(() => broker.footprint().connections).toBe(0);
  });
});

test('the embedded broker routes a message, and lets its process end', async () => {
  const argv = [process.execPath, '--import', 'tsx', 'examples/embedded.ts'];
  const outcome = await execute(argv, { cwd: root });
  expect(outcome).toEqual({ status: 0, stdout: 'hello went to greetings\n', stderr: '' });
});
