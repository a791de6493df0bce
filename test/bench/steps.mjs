// Measures steps of work on a broker, while a bystander notes the longest that it is kept waiting.
import { execFile } from 'node:child_process';
import { readdirSync, readFileSync, rmSync, statSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { parseArgs, promisify } from 'node:util';
import amqp from 'amqplib';
import { resident, root } from './bench.mjs';
import { startWarren } from './brokers.mjs';
import { startBystander } from './bystander.mjs';

const run = promisify(execFile);

const MAX_GROWTH_MB = 250;
const MAX_WAIT_MS = 100;
/** Past these, a bounded step's broker is killed, so that it cannot take the machine with it. */
const CAP_MB = 4000;
const CAP_MS = 600_000;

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

/**
 * Prints a row for each step: its times, the bystander's longest wait, and the sizes after it. The
 * `own` wait leaves out the time for which other threads kept the broker's from the machine's cores.
 */
export class Steps {
  constructor() {
    printRow('', ['seconds', 'CPU s', 'wait ms', 'own ms', 'RSS MB', 'peak MB', 'disk MB']);
  }

  async watch(broker) {
    this.broker = broker;
    this.bystander = await startBystander(broker);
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

  /** Leaves the broker without requests, even the bystander's, and notes its sizes then. */
  async rest(name, milliseconds) {
    await this.bystander.stop();
    await sleep(milliseconds);
    this.note(name, milliseconds / 1000);
    await this.watch(this.broker);
  }

  async stop() {
    await this.bystander.stop();
    await this.broker.stop();
  }

  async measure(name, work) {
    await this.bystander.longestWait();
    const [began, cpu] = [performance.now(), cpuSeconds(this.broker)];
    await work();
    const seconds = (performance.now() - began) / 1000;
    const used = cpuSeconds(this.broker) - cpu;
    const { wait, own } = await this.bystander.longestWait();
    this.note(name, seconds, used, [wait, own].map(Math.round));
    return wait;
  }

  /**
   * Measures a step, and fails the run if it passes a bound. `allowanceMb` is what the bound leaves
   * out: new topology, new connections, and messages that are still arriving.
   */
  async bounded(name, work, { allowanceMb = 0 } = {}) {
    const { pid } = this.broker;
    // This sets the process's peak back to its present size.
    writeFileSync(`/proc/${pid}/clear_refs`, '5');
    const [before, began] = [resident(pid), performance.now()];
    const cap = setInterval(() => {
      if (resident(pid) < CAP_MB && performance.now() - began < CAP_MS) return;
      console.log(`${name}: stopped at the cap of ${CAP_MB} MB or ${CAP_MS / 1000} s`);
      process.exit(1);
    }, 100);
    const wait = await this.measure(name, work).finally(() => clearInterval(cap));
    const growth = Math.round(resident(pid, 'VmHWM') - before);
    const within = growth - allowanceMb < MAX_GROWTH_MB && wait <= MAX_WAIT_MS;
    const allowed = allowanceMb > 0 ? `, of which ${Math.round(allowanceMb)} are allowed for` : '';
    console.log(`  grew by ${growth} MB${allowed}${within ? '' : ': OUT OF BOUNDS'}`);
    if (!within) process.exitCode = 1;
  }

  note(name, seconds, cpu = cpuSeconds(this.broker), waits = ['', '']) {
    const { broker } = this;
    const megabytes = [resident(broker.pid), resident(broker.pid, 'VmHWM'), diskUse(broker)];
    printRow(name, [seconds.toFixed(2), cpu.toFixed(2), ...waits, ...megabytes.map(Math.round)]);
  }
}
