import { setImmediate as nextTurn } from 'node:timers/promises';
import { expect, test, vi } from 'vitest';
import { IdleTimer } from 'warrenmq';

/** A timer on a clock that moves only by `advance`. */
function open() {
  let now = 0;
  const tasks = new Set();
  const at = (time, run) => {
    const task = { time, run };
    tasks.add(task);
    return { cancel: () => tasks.delete(task) };
  };
  const advance = (ms) => {
    now += ms;
    for (const task of [...tasks]) if (task.time <= now && tasks.delete(task)) task.run();
    return nextTurn();
  };
  const onIdle = vi.fn();
  return { timer: new IdleTimer({ now: () => now, at }, onIdle), onIdle, advance };
}

test('it calls back once, a time-out after the last reset', async () => {
  const { timer, onIdle, advance } = open();
  timer.reset(100);
  await advance(60);
  timer.reset();
  await advance(99);
  expect(onIdle).not.toHaveBeenCalled();
  await advance(1);
  await advance(1000);
  expect(onIdle).toHaveBeenCalledOnce();
});

test('a time-out can be suspended and shortened', async () => {
  const { timer, onIdle, advance } = open();
  timer.reset(100);
  timer.reset(Infinity);
  await advance(1000);
  expect(onIdle).not.toHaveBeenCalled();
  timer.reset(500);
  timer.reset(10);
  await advance(10);
  expect(onIdle).toHaveBeenCalledOnce();
});

test('bytes that waited through a stall of the event loop still count', async () => {
  const { timer, onIdle, advance } = open();
  timer.reset(100);
  const turn = advance(1000);
  timer.reset();
  await turn;
  expect(onIdle).not.toHaveBeenCalled();
});

test('a stopped timer cannot be started again', async () => {
  const { timer, onIdle, advance } = open();
  timer.reset(100);
  timer.stop();
  timer.reset(10);
  await advance(1000);
  expect(onIdle).not.toHaveBeenCalled();
});
