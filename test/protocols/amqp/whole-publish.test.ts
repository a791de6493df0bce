import fc from 'fast-check';
import { expect, test } from 'vitest';
import { ContentAssembler, ContentLimits } from '../../../protocols/amqp/content.js';
import { FrameReader } from '../../../protocols/amqp/frame-reader.js';
import { message } from '../../support/amqp-frames.js';
import { damaged, properties } from '../../support/fields.js';
import { fuzzing } from '../../support/fuzz.js';

const name = fc.string({ unit: 'binary', maxLength: 60 });
const body = fc.oneof(fc.nat(400), fc.nat(6000)).map((size) => Buffer.alloc(size, 'body'));
const publishes = fc.record({
  exchange: name,
  key: name,
  mandatory: fc.boolean(),
  properties,
  body,
});
const streams = fc
  .array(publishes, { minLength: 1, maxLength: 5 })
  .map((all) => Buffer.concat(all.map((fields) => message(1, fields))));

/** What one channel makes of the stream, with or without the short cut. */
function outcome(stream, shortCut) {
  const seen = [];
  const limits = new ContentLimits({ messageSize: 5000 }, { tableNesting: 100 });
  const content = new ContentAssembler(
    { published: (...taken) => seen.push(taken), refused: (error) => seen.push(error.message) },
    limits,
  );
  const sink = {
    frame(type, _, ...payload) {
      if (type !== 1) content.header(...payload);
      else if (content.expects === 'method') content.publish(...payload);
      else throw content.unexpected();
    },
    bodyStart: (_, size) => content.bodyStart(size),
    bodyBytes: (...bytes) => content.bodyBytes(...bytes),
    bodyEnd: () => content.bodyEnd(),
    wholePublish: (_, ...whole) => shortCut && content.whole(...whole),
  };
  try {
    new FrameReader(sink, 131_072).read(Buffer.from(stream));
  } catch (error) {
    seen.push(error.message);
  }
  const encoded = ([{ data, start, bodyStart, end }, mandatory]) => [
    data.toString('hex', start, bodyStart),
    data.toString('latin1', bodyStart, end),
    mandatory,
  ];
  return seen.map((one) => (Array.isArray(one) ? encoded(one) : one));
}

test.each([
  ['well-formed', streams],
  ['damaged', damaged(streams)],
])('%s publishes come out the same whole as frame by frame', (_, given) => {
  const holds = (stream) => void expect(outcome(stream, true)).toEqual(outcome(stream, false));
  fc.assert(fc.property(given, holds), fuzzing.runs(300));
});
