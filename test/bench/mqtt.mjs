// MQTT deliveries a second beside other brokers or, with `--idle`, the memory of idle subscribers.
//
//   npm run bench -- mqtt [--brokers warren,rabbitmq,mosquitto,aedes] [--seconds 2] [--rounds 3]
//                         [--persistent] [--idle 10000]
import { execFileSync, spawn } from 'node:child_process';
import { once } from 'node:events';
import { setTimeout as sleep } from 'node:timers/promises';
import { parseArgs } from 'node:util';
import { compile, resident } from './bench.mjs';
import { startAedes, startMosquitto, startRabbitMQ, startWarren } from './brokers.mjs';

const PORT = 1883;
const starters = {
  warren: (offset) => startWarren({ offset, enable: 'mqtt' }),
  rabbitmq: (offset) => startRabbitMQ({ offset, enable: 'rabbitmq_mqtt' }),
  mosquitto: (offset) => startMosquitto(PORT + offset),
  aedes: (offset) => startAedes(PORT + offset),
};

const { values: flags } = parseArgs({
  options: {
    brokers: { type: 'string', default: Object.keys(starters).join() },
    seconds: { type: 'string', default: '2' },
    rounds: { type: 'string', default: '3' },
    persistent: { type: 'boolean', default: false },
    idle: { type: 'string' },
  },
});
const load = compile('mqtt-load.c');

async function withBroker(name, measure) {
  // Each has a port of its own, since RabbitMQ holds on to its port for a moment after it is killed.
  const offset = 900 + Object.keys(starters).indexOf(name);
  const broker = await starters[name](offset);
  const result = await measure({ pid: broker.pid, port: PORT + offset });
  await broker.stop();
  return result;
}

function throughput({ port }) {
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
async function memory({ pid, port }, qos) {
  const before = resident(pid);
  const args = [port, qos, flags.idle, 0, ...(flags.persistent ? [0, 'persistent'] : [])];
  const clients = spawn(load, args, { stdio: ['pipe', 'pipe', 'inherit'] });
  await once(clients.stdout, 'data');
  await sleep(Number(flags.seconds) * 1000);
  const grown = (resident(pid) - before) * 1000;
  clients.kill();
  return Number((grown / flags.idle).toFixed(1));
}

const idle = async (name) => ({
  'kB each, QoS 0': await withBroker(name, (broker) => memory(broker, 0)),
  'kB each, QoS 1': await withBroker(name, (broker) => memory(broker, 1)),
});

const rows = {};
for (const name of flags.brokers.split(',')) {
  rows[name] = await (flags.idle ? idle(name) : withBroker(name, throughput));
}
console.table(rows);
