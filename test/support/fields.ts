import fc from 'fast-check';

// Random field tables and message properties, for fast-check.

const text = fc.string({ unit: 'binary', maxLength: 12 });
const name = fc.oneof(text, fc.constantFrom('__proto__', 'constructor', 'n'.repeat(255)));
const bare = (entries) => Object.setPrototypeOf(Object.fromEntries(entries), null);

export const { table: tables } = fc.letrec((tie) => ({
  scalar: fc.oneof(
    fc.constant(null),
    fc.boolean(),
    fc.integer(),
    fc.maxSafeInteger(),
    fc.double().filter((value) => !Object.is(value, -0)),
    fc.bigInt(2n ** 53n, 2n ** 63n - 1n),
    text,
    fc.string({ maxLength: 200 }),
    fc.uint8Array().map((bytes) => Buffer.from(bytes)),
    fc.nat().map((seconds) => new Date(seconds * 1000)),
  ),
  value: fc.oneof(
    { maxDepth: 3 },
    tie('scalar'),
    fc.array(tie('value'), { maxLength: 3 }),
    tie('table'),
  ),
  table: fc.array(fc.tuple(name, tie('value')), { maxLength: 4 }).map(bare),
}));

export const properties = fc.record(
  {
    contentType: text,
    contentEncoding: text,
    headers: tables,
    deliveryMode: fc.nat(255),
    priority: fc.nat(255),
    correlationId: text,
    replyTo: text,
    expiration: fc.nat().map(String),
    messageId: text,
    timestamp: fc.oneof(fc.maxSafeNat(), fc.bigInt(2n ** 53n, 2n ** 64n - 1n)),
    type: text,
    userId: text,
    appId: text,
    clusterId: text,
  },
  { requiredKeys: [] },
);

/** Encodings with a few bytes overwritten, and perhaps cut short. */
export const damaged = (encodings) =>
  fc
    .tuple(
      encodings,
      fc.array(fc.tuple(fc.nat(), fc.nat(255)), { maxLength: 3 }),
      fc.oneof(fc.constant(0), fc.nat(9)),
    )
    .map(([encoding, changes, cut]) => {
      const bytes = Buffer.from(encoding);
      for (const [at, byte] of changes) bytes[at % bytes.length] = byte;
      return bytes.subarray(0, Math.max(0, bytes.length - cut));
    });
