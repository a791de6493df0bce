import { spawn } from 'node:child_process';
import { mkdirSync, openSync } from 'node:fs';
import { join } from 'node:path';
import { printable } from '../admin/printable.js';
import type { Extras } from '../host/assembly/assembly.js';
import type { NodeConfig } from '../host/config/config.js';
import { createLogger, makeNonBlocking } from '../host/logger.js';
import type { BrokerNode } from '../host/node.js';
import { Supervisor } from '../host/supervisor.js';
import { Registries } from '../kernel/registry/registries.js';
import { MemoryBudget } from '../kernel/runtime/memory-budget.js';
import { BrokerError, type ErrorCode } from '../message/errors.js';
import { ProcessFaults } from './faults/process-faults.js';
import { version } from './program.js';
import { paceCollections, tuneV8 } from './v8/tuning.js';

/** What a detached node tells the command that started it. */
type Report = { ready: string; warnings: readonly string[] } | { code: ErrorCode; message: string };

/** On Windows, SIGHUP says that the console has closed, and the process is about to be killed. */
const STOP_SIGNALS = [
  'SIGTERM',
  'SIGINT',
  ...(process.platform === 'win32' ? ['SIGHUP', 'SIGBREAK'] : []),
];
const DETACHED_CHILD = 'WARREN_DETACHED_CHILD';
/** How long a node that has stopped waits for its last output to be read. */
const FLUSH_TIMEOUT_MS = 1000;

function report(what: Report): Promise<unknown> {
  if (!process.env[DETACHED_CHILD] || !process.connected) return Promise.resolve();
  return new Promise((sent) => process.send?.(what, sent));
}

/** Whoever starts a node may never read its log, whose level may also hide these. */
function printWarnings(warnings: readonly string[]): void {
  for (const warning of warnings) console.error(`Warning: ${printable(warning)}`);
}

function readyLine(node: BrokerNode, config: NodeConfig): string {
  const listeners = node.listeners.addresses.map(
    ({ name, host, port }) => `${name} ${host}:${port}`,
  );
  const listening = listeners.join(', ') || 'no listeners';
  return `WarrenMQ ${version} is ready: ${listening} (pid ${process.pid}, data in ${config.data})`;
}

function websiteLines({ listeners, container }: BrokerNode): string[] {
  return listeners.addresses.flatMap(({ name, host, port }) => {
    const [protocol, tls] = name.split('/');
    const { website, websitePath = '/' } =
      container.resolve(Registries).protocols.get(protocol!) ?? {};
    const reachable = host === '0.0.0.0' || host === '::' ? 'localhost' : host;
    const authority = `${reachable.includes(':') ? `[${reachable}]` : reachable}:${port}`;
    return website
      ? [`${website} is at ${tls ? 'https' : 'http'}://${authority}${websitePath}`]
      : [];
  });
}

/** Runs a node until a signal or a command tells it to stop. */
export async function start(read: () => Promise<NodeConfig>, extras: Extras): Promise<void> {
  // Whoever reads the output may stall or go away, and the broker must keep running.
  for (const stream of [process.stdout, process.stderr]) {
    makeNonBlocking(stream.on('error', () => {}));
  }
  try {
    await serve(read, extras);
  } finally {
    setTimeout(() => process.exit(), FLUSH_TIMEOUT_MS).unref();
  }
}

async function serve(read: () => Promise<NodeConfig>, extras: Extras): Promise<void> {
  const told = new Promise((stop) => {
    for (const signal of STOP_SIGNALS) process.on(signal, stop);
  });
  let supervisor: Supervisor | undefined;
  process.on('SIGHUP', () => void supervisor?.reload());
  // Log rotation often sends this. Node would open its debugger to every user of the machine.
  process.on('SIGUSR1', () => {});
  const config = await read();
  const { plugins: faults } = new ProcessFaults(createLogger(config));
  let memory: MemoryBudget | undefined;
  paceCollections(() => memory);
  supervisor = new Supervisor(config, read, { ...extras, faults }, async (node) => {
    memory = node.container.resolve(MemoryBudget);
    const ready = readyLine(node, config);
    printWarnings(node.importWarnings);
    console.log([ready, ...websiteLines(node)].join('\n'));
    await report({ ready, warnings: node.importWarnings });
  });
  await supervisor.boot().catch(async (thrown) => {
    const { code, message } = BrokerError.from(thrown);
    await report({ code, message });
    throw thrown;
  });
  tuneV8();
  // A failure to stop is thrown by `halted`.
  told.then(() => supervisor.halt()).catch(() => {});
  await supervisor.halted.promise;
}

/** Starts this command again in the background, and returns once that node is ready. */
export async function startDetached({ data }: NodeConfig): Promise<void> {
  mkdirSync(data, { recursive: true, mode: 0o700 });
  const logFile = join(data, 'warren.log');
  const log = openSync(logFile, 'a', 0o600);
  const argv = process.argv.slice(1).filter((word) => word !== '--detached');
  const child = spawn(process.execPath, [...process.execArgv, ...argv], {
    detached: true,
    windowsHide: true,
    stdio: ['ignore', log, log, 'ipc'],
    env: { ...process.env, [DETACHED_CHILD]: '1' },
  });
  const outcome = await new Promise<Report>((resolve) => {
    child.once('message', resolve);
    child.once('disconnect', () =>
      resolve({ code: 'internal', message: `the node died; see ${logFile}` }),
    );
  });
  if (!('ready' in outcome)) throw new BrokerError(outcome.code, outcome.message);
  printWarnings(outcome.warnings);
  console.log(`${outcome.ready}; its log is ${logFile}`);
}
