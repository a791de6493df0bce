// Runs one benchmark with its flags or, with no name, each that docs/performance.md has figures of.
//
//   npm run bench -- [NAME [FLAGS]]
import { spawnSync } from 'node:child_process';
import { fileURLToPath } from 'node:url';

const tenfold = [
  'unackedLarge unackedMillion largeBacklogs largeFanOut largeHeaders deadLetters stalledSubscribers',
  'unreadGets largePublishers fanOutTransient clusterForwardedBurst deleteVhost clusterDeleteVhost',
  'closeExclusive changePolicy retainedReplay sharedPrefetch blockedHangUps postgresOneByOne',
  'postgresHangUp postgresLockedTable postgresManyReaders postgresImportRace',
  'unackedSmallHeap unackedAtHolder unackedSessions fanOutTransaction',
];

const published = [
  'amqp --seconds 1 --chart docs/images/amqp.svg',
  'amqp --seconds 1 --with management,prometheus --only transient,acked,durable,fanout,topic',
  'amqp10 --seconds 1',
  'footprint',
  'mqtt --seconds 1',
  'mqtt --brokers warren --idle 10000',
  'mqtt --brokers warren --idle 10000 --persistent',
  'mqtt-codec',
  'stomp --seconds 1',
  'stream --seconds 2',
  'stream --gigabytes 10',
  'shovel --rounds 1 --messages 150000',
  'migrate',
  'backup',
  'features --seconds 1',
  'delayed',
  'backlog small large small-transient huge',
  'scale',
  'stalls',
  'management',
  'cluster',
  'failover',
  'failover --waiting 1000000 --rounds 1',
  'reply-queues',
  'bounds',
  `bounds --share 10 ${tenfold.join(' ')}`,
  'soak',
];

const names = new Set(published.map((line) => line.split(' ')[0]));

const asked = process.argv.slice(2);
for (const [name, ...flags] of asked.length > 0 ? [asked] : published.map((it) => it.split(' '))) {
  const script = fileURLToPath(new URL(`${name}.mjs`, import.meta.url));
  if (!names.has(name)) throw new Error(`'${name}' is none of: ${[...names].join(', ')}`);
  console.log(`\n${[name, ...flags].join(' ')}`);
  // This one times modules of the source, which are TypeScript.
  const loader = name === 'mqtt-codec' ? ['--import', 'tsx'] : [];
  const { status } = spawnSync(process.execPath, [...loader, script, ...flags], {
    stdio: 'inherit',
  });
  if (status !== 0) process.exitCode = 1;
}
