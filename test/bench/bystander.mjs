// A client that asks the broker for next to nothing, over and over, and notes how long that takes.
import { fork } from 'node:child_process';
import { once } from 'node:events';
import { openSync, readSync } from 'node:fs';
import { setTimeout as sleep } from 'node:timers/promises';
import amqp from 'amqplib';

/** It runs in a process of its own, so that the work of the other clients does not delay it. */
export async function startBystander({ port, pid }) {
  const child = fork(import.meta.filename, [port, pid], { detached: true });
  child.on('exit', (code) => {
    if (code) throw new Error('the bystander has lost its connection');
  });
  const report = async () => (await once(child, 'message'))[0];
  await report();
  return {
    /** Resolves with the longest `wait` and `own` wait since the last call, in milliseconds. */
    longestWait() {
      child.send('report');
      return report();
    },
    async stop() {
      if (child.kill()) await once(child, 'exit');
    },
  };
}

async function keepAsking(port, pid) {
  const schedstat = openSync(`/proc/${pid}/schedstat`);
  const text = Buffer.alloc(100);
  /** The milliseconds for which the broker's main thread has been ready to run, and had no core. */
  const starvedMs = () =>
    text.toString('latin1', 0, readSync(schedstat, text, { position: 0 })).split(' ')[1] / 1e6;

  const connection = await amqp.connect(`amqp://127.0.0.1:${port}`, { noDelay: true });
  const channel = await connection.createChannel();
  let longest = { wait: 0, own: 0 };
  let asked = true;
  process.on('disconnect', process.exit).on('message', () => {
    asked = true;
  });
  for (;;) {
    const [began, starved] = [performance.now(), starvedMs()];
    await channel.prefetch(1);
    const wait = performance.now() - began;
    longest.wait = Math.max(longest.wait, wait);
    longest.own = Math.max(longest.own, wait - (starvedMs() - starved));
    if (asked) {
      process.send(longest);
      [longest, asked] = [{ wait: 0, own: 0 }, false];
    }
    await sleep(2);
  }
}

if (process.argv[1] === import.meta.filename) await keepAsking(...process.argv.slice(2));
