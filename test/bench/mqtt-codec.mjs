// What reading and writing one PUBLISH costs with mqtt-packet, and on the plugin's own fast path.
//
//   npm run bench -- mqtt-codec
import mqttPacket from 'mqtt-packet';
import { Composer } from '../../protocols/mqtt/mapping/compose.ts';
import { OutgoingCache } from '../../protocols/mqtt/mapping/outgoing.ts';
import { Framer } from '../../protocols/mqtt/wire/framer.ts';
import { Writer } from '../../protocols/mqtt/wire/writer.ts';

const BATCH = 500;
const NO_IDS = Buffer.alloc(0);
const packet = { cmd: 'publish', topic: 'load/1/0', qos: 0, payload: Buffer.alloc(100) };
const chunk = Buffer.concat(Array.from({ length: BATCH }, () => mqttPacket.generate(packet)));

function nanoseconds(batch) {
  const rounds = Array.from({ length: 400 }, () => {
    const start = performance.now();
    batch();
    return ((performance.now() - start) * 1e6) / BATCH;
  });
  return Math.round(rounds.sort((a, b) => a - b)[rounds.length >> 1]);
}

function repeat(work) {
  return () => {
    for (let count = 0; count < BATCH; count++) work();
  };
}

const framer = new Framer(chunk.length);
const composer = new Composer('amq.topic');
let message;
function read() {
  framer.push(chunk);
  while (framer.next()) {
    const topicSize = framer.uint16();
    message = composer.plain(framer, framer.skip(topicSize), topicSize, 0);
  }
}
read();

const buffer = Buffer.alloc(1024);
const write = (source, start, end) => source.copy(buffer, 0, start, end);
const writer = new Writer({ buffer, reserve: () => 0, write });
const outgoing = new OutgoingCache().of(message);
const parser = mqttPacket.parser();
// Its faster setting, which the plugin leaves off to save memory.
mqttPacket.writeToStream.cacheNumbers = true;

console.table({
  'mqtt-packet': {
    'read, ns': nanoseconds(() => parser.parse(chunk)),
    'write, ns': nanoseconds(repeat(() => mqttPacket.generate(packet))),
  },
  'fast path': {
    'read, ns': nanoseconds(read),
    'write, ns': nanoseconds(repeat(() => writer.publish(outgoing, 0, 0, NO_IDS, -1))),
  },
});
