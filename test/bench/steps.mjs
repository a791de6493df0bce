// Measures steps of work on a broker, while a bystander notes the longest that it is kept waiting.
import { execFile } from 'node:child_process';
import { once } from 'node:events';
import { readdirSync, readFileSync, rmSync, statSync } from 'node:fs';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { parseArgs, promisify } from 'node:util';
import { Worker } from 'node:worker_threads';
import amqp from 'amqplib';
import { resident, root } from './bench.mjs';
import { startWarren } from './brokers.mjs';

const run = promisify(execFile);

/** Reads the command line: the jobs that it names or else all, and how much of each to do. */
function readArguments(jobs, shares) {
  const { values, positionals } = parseArgs({
    options: {
      share: { type: 'string', multiple: true, default: shares },
      'port-offset': { type: 'string', default: '700' },
    },
    allowPositionals: true,
  });
  const names = Object.keys(jobs);
  const unknown = positionals.find((name) => !names.includes(name));
  if (unknown) throw new Error(`'${unknown}' is none of: ${names.join(', ')}`);
  const chosen = (positionals.length > 0 ? positionals : names).map((name) => jobs[name]);
  return { chosen, shares: values.share.map(Number), offset: Number(values['port-offset']) };
}

export async function connect({ port }) {
  const connection = await amqp.connect(`amqp://127.0.0.1:${port}?heartbeat=0`, { noDelay: true });
  return connection.on('error', () => {});
}

export const openChannel = async (broker) => (await connect(broker)).createChannel();

export const load = (program, { port }, options) =>
  run(
    program,
    Object.entries({ port, ...options }).map(([name, value]) => `${name}=${value}`),
  );

export function warrenctl({ data }, ...words) {
  const program = join(root, 'dist/core/cli/warrenctl.js');
  return run(process.execPath, [program, '--data', data, ...words], { maxBuffer: Infinity });
}

export async function until(condition) {
  while (!(await condition())) await sleep(50);
}

export function diskUse({ data }) {
  const sizeOf = (file) => statSync(join(data, file), { throwIfNoEntry: false })?.size ?? 0;
  return readdirSync(data, { recursive: true }).reduce((sum, one) => sum + sizeOf(one), 0) / 1e6;
}

function cpuSeconds({ pid }) {
  const [user, system] = readFileSync(`/proc/${pid}/stat`, 'utf8').split(' ').slice(13, 15);
  return (Number(user) + Number(system)) / 100;
}

function printRow(name, cells) {
  console.log(name.padEnd(46) + cells.map((cell) => String(cell).padStart(9)).join(''));
}

/** Prints a row for each step: its times, the bystander's longest wait, and the sizes after it. */
export class Steps {
  constructor() {
    printRow('', ['seconds', 'CPU s', 'wait ms', 'RSS MB', 'peak MB', 'disk MB']);
  }

  /** The bystander has a thread of its own, so that the work of this one does not delay it. */
  async watch(broker) {
    this.broker = broker;
    const script = new URL('bystander.mjs', import.meta.url);
    this.bystander = new Worker(script, { workerData: broker.port });
    await once(this.bystander, 'message');
  }

  /** Runs each job on a new broker, giving it the share of its full size that is asked for. */
  async run(jobs, defaultShares = ['1']) {
    const { chosen, shares, offset } = readArguments(jobs, defaultShares);
    for (const job of chosen) {
      for (const share of shares) {
        await this.watch(await startWarren({ offset }));
        await job(share);
        await this.stop();
        rmSync(this.broker.data, { recursive: true });
      }
    }
  }

  /** Kills the broker, and starts it again. */
  async restart(name) {
    const { offset, data } = this.broker;
    await this.stop();
    await this.watch(await startWarren({ offset, data }));
    this.note(name, this.broker.startedIn / 1000);
  }

  async stop() {
    await this.bystander.terminate();
    await this.broker.stop();
  }

  /** Resolves with the longest wait since the last call, in milliseconds. */
  async longestWait() {
    this.bystander.postMessage('report');
    return (await once(this.bystander, 'message'))[0];
  }

  async measure(name, work) {
    await this.longestWait();
    const [began, cpu] = [performance.now(), cpuSeconds(this.broker)];
    await work();
    const seconds = (performance.now() - began) / 1000;
    this.note(name, seconds, cpuSeconds(this.broker) - cpu, Math.round(await this.longestWait()));
  }

  note(name, seconds, cpu = cpuSeconds(this.broker), wait = '') {
    const { broker } = this;
    const megabytes = [resident(broker.pid), resident(broker.pid, 'VmHWM'), diskUse(broker)];
    printRow(name, [seconds.toFixed(2), cpu.toFixed(2), wait, ...megabytes.map(Math.round)]);
  }
}
