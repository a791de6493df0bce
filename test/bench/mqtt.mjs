// MQTT throughput and memory, beside other brokers. It needs `npm run build`, gcc and Linux.
//
//   node test/bench/mqtt.mjs [--brokers warren,aedes,mosquitto,rabbitmq] [--rabbitmq-port 1883]
//                            [--seconds 3] [--rounds 3] [--persistent] [--idle 10000] [--port 4883]
//
// RabbitMQ must be running with its MQTT plugin. The others are started here, on `--port`.

import { execFileSync, spawn } from 'node:child_process';
import { once } from 'node:events';
import { mkdtempSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { connect } from 'node:net';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { fileURLToPath } from 'node:url';
import { parseArgs } from 'node:util';

const { values: flags } = parseArgs({
  options: {
    brokers: { type: 'string', default: 'warren,aedes,mosquitto,rabbitmq' },
    'rabbitmq-port': { type: 'string', default: '1883' },
    port: { type: 'string', default: '4883' },
    seconds: { type: 'string', default: '3' },
    rounds: { type: 'string', default: '3' },
    persistent: { type: 'boolean', default: false },
    idle: { type: 'string' },
  },
});

const root = fileURLToPath(new URL('../..', import.meta.url));
const scratch = mkdtempSync(join(tmpdir(), 'warren-bench-'));
const load = join(scratch, 'mqtt-load');

function write(name, text) {
  writeFileSync(join(scratch, name), text);
  return join(scratch, name);
}

const commands = {
  warren(port) {
    const config = { portOffset: 'free', plugins: { mqtt: { port: Number(port) } } };
    const file = write('warren.json', JSON.stringify(config));
    const data = mkdtempSync(join(scratch, 'data-'));
    return ['node', 'dist/core/cli/warren.js', 'start', '--config', file, '--data', data];
  },
  aedes(port) {
    const script = `
      import { createServer } from 'node:net';
      import { Aedes } from 'aedes';
      const aedes = await Aedes.createBroker();
      createServer({ noDelay: true }, aedes.handle).listen(${port}, '127.0.0.1');`;
    return ['node', '--input-type=module', '--eval', script];
  },
  mosquitto(port) {
    // The same window as ours, and a queue that drops nothing.
    const settings = [
      `listener ${port} 127.0.0.1`,
      'allow_anonymous true',
      'set_tcp_nodelay true',
      'max_inflight_messages 128',
      'max_queued_messages 100000',
    ];
    return ['mosquitto', '-c', write('mosquitto.conf', `${settings.join('\n')}\n`)];
  },
};

async function listens(port) {
  const socket = connect(port, '127.0.0.1');
  const connected = await once(socket, 'connect').catch(() => false);
  socket.destroy();
  return connected;
}

/** Runs `measure` against a fresh broker, with its port and its process id. */
async function withBroker(name, measure) {
  if (name === 'rabbitmq') return measure(flags['rabbitmq-port']);
  const [command, ...args] = commands[name](flags.port);
  const broker = spawn(command, args, { cwd: root, stdio: 'ignore' });
  const exited = once(broker, 'exit');
  try {
    while (!(await listens(flags.port))) {
      if (broker.exitCode !== null) throw new Error(`${name} did not start`);
      await sleep(50);
    }
    return await measure(flags.port, broker.pid);
  } finally {
    broker.kill('SIGKILL');
    await exited;
  }
}

function throughput(port) {
  const row = {};
  for (const qos of flags.persistent ? [1] : [0, 1]) {
    for (const subscribers of [1, 100]) {
      const args = [port, qos, subscribers, flags.seconds, 100];
      if (flags.persistent) args.push('persistent');
      const runs = Array.from({ length: Number(flags.rounds) }, () =>
        execFileSync(load, args, { encoding: 'utf8' }).split(' ').map(Number),
      );
      const [rate, cpu] = runs.sort(([a], [b]) => a - b)[runs.length >> 1];
      row[`QoS ${qos}, 1 to ${subscribers}`] = `${rate}/s (generator ${Math.round(cpu * 100)}%)`;
    }
  }
  return row;
}

/** The growth of the resident set for each idle subscriber, in kB. */
async function memory(port, pid, qos) {
  const resident = () => /VmRSS:\s*(\d+)/.exec(readFileSync(`/proc/${pid}/status`, 'utf8'))[1];
  const before = resident();
  const args = [port, qos, flags.idle, 0, ...(flags.persistent ? [0, 'persistent'] : [])];
  const clients = spawn(load, args, { stdio: ['pipe', 'pipe', 'inherit'] });
  await once(clients.stdout, 'data');
  await sleep(Number(flags.seconds) * 1000);
  const grown = (resident() - before) * 1.024;
  clients.kill();
  return (grown / flags.idle).toFixed(1);
}

try {
  execFileSync('gcc', ['-O2', '-o', load, join(root, 'test/bench/mqtt-load.c')]);
  const table = {};
  for (const name of flags.brokers.split(',')) {
    console.error(`measuring ${name}`);
    if (!flags.idle) table[name] = await withBroker(name, throughput);
    else if (name !== 'rabbitmq') {
      table[name] = {
        'kB each, QoS 0': await withBroker(name, (port, pid) => memory(port, pid, 0)),
        'kB each, QoS 1': await withBroker(name, (port, pid) => memory(port, pid, 1)),
      };
    }
  }
  console.table(table);
} finally {
  rmSync(scratch, { recursive: true });
}
