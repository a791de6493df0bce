import { describe, expect, onTestFinished, test, vi } from 'vitest';
import { scratchDirectory } from '../../support/broker.js';
import { lasting, logIn, startMqtt, subscriber } from './client.js';

function stepWallClock(stepMs: number): void {
  const { now } = Date;
  const spy = vi.spyOn(Date, 'now').mockImplementation(() => now() + stepMs);
  onTestFinished(() => spy.mockRestore());
}

const delayedWill = {
  topic: 'will',
  payload: 'gone',
  qos: 1,
  properties: { willDelayInterval: 60 },
};

describe.each([3_600_000, -3_600_000])('a step of the wall clock by %i ms', (stepMs) => {
  test('does not move the end of a keep-alive', async () => {
    const broker = await startMqtt();
    const client = await logIn(broker, { keepalive: 100 });
    await client.ping();
    stepWallClock(stepMs);
    await broker.clock.advance(100_000);
    await client.ping();
    await broker.clock.advance(151_000);
    expect(await client.farewell()).toBe(0x8d);
  });

  test('does not move a will that waits, or the end of a session', async () => {
    const broker = await startMqtt();
    const watcher = await subscriber(broker, 'will');
    await (await logIn(broker, { ...lasting('a'), will: delayedWill })).disconnect({
      reasonCode: 4,
    });
    await (await logIn(broker, lasting('b'))).disconnect();
    stepWallClock(stepMs);
    await broker.clock.advance(1000);
    expect(await watcher.leftOver()).toEqual([]);
    await broker.clock.advance(60_000);
    expect(await watcher.texts(1)).toEqual(['gone']);
    expect((await logIn(broker, lasting('a'))).connack.sessionPresent).toBe(true);
    await broker.clock.advance(600_000);
    expect((await logIn(broker, lasting('b'))).connack.sessionPresent).toBe(false);
  });
});

test('the time that the broker is down counts towards the end of a session', async () => {
  const data = scratchDirectory();
  const first = await startMqtt({}, { data });
  await (await logIn(first, lasting('short'))).disconnect();
  await (await logIn(first, lasting('long', { sessionExpiryInterval: 7200 }))).disconnect();
  await first.close();
  stepWallClock(3_600_000);
  const second = await startMqtt({}, { data });
  const long = await logIn(second, lasting('long'));
  await second.clock.advance(0);
  const short = await logIn(second, lasting('short'));
  expect([long.connack.sessionPresent, short.connack.sessionPresent]).toEqual([true, false]);
});
