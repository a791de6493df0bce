import type { Writable } from 'node:stream';
import pg from 'pg';

/** Below this size, a copy costs less than a further piece to write. */
export const MIN_LARGE_BYTES = 32 * 1024;
const BIND = 0x42;
const NULL_LENGTH = -1;

/** What `pg` passes to `Connection.bind`. The portal is the unnamed one, and results are text. */
interface Bind {
  readonly statement: string | undefined;
  readonly values: readonly unknown[];
  valueMapper(value: unknown): Buffer | string | null;
}

/** One binary value, whose bytes are those of several buffers. */
export class Pieces {
  constructor(readonly buffers: readonly Buffer[]) {}
}

const isLarge = (value: unknown): boolean =>
  value instanceof Pieces || (Buffer.isBuffer(value) && value.length >= MIN_LARGE_BYTES);

export const hasLargeValue = ({ values }: pg.QueryConfig): boolean =>
  values?.some(isLarge) ?? false;

/**
 * Runs a query whose buffers go to the socket as they are, so they must not change meanwhile. `pg`
 * would copy them into a new buffer, whose page faults and collection cost more than the copy.
 */
export function largeQuery(client: pg.ClientBase, config: pg.QueryConfig): Promise<pg.QueryResult> {
  return new Promise((resolve, reject) => {
    const query = new pg.Query(config, (error, result) =>
      error ? reject(error) : resolve(result),
    );
    const submit = query.submit.bind(query);
    query.submit = (connection) => {
      const bind = (message: Bind): void => writeBind(connection.stream, message);
      return submit(Object.create(connection, { bind: { value: bind } }));
    };
    client.query(query);
  });
}

/** The message Bind of PostgreSQL's protocol. `pg` has corked the stream. */
function writeBind(stream: Writable, { statement = '', values, valueMapper }: Bind): void {
  const mapped = values.map((value) => (value instanceof Pieces ? value : valueMapper(value)));
  const formats = mapped.map((value) => int(2, typeof value === 'string' ? 0 : 1));
  const parameters = mapped.flatMap((value) => {
    if (value === null) return int(4, NULL_LENGTH);
    if (value instanceof Pieces) return [int(4, lengthOf(value.buffers)), ...value.buffers];
    const bytes = Buffer.isBuffer(value) ? value : Buffer.from(value);
    return [int(4, bytes.length), bytes];
  });
  const count = int(2, values.length);
  const names = Buffer.from(`\0${statement}\0`);
  const body = [names, count, ...formats, count, ...parameters, int(2, 0)];
  if (!stream.writable) return;
  let small = [Buffer.of(BIND), int(4, 4 + lengthOf(body))];
  for (const part of body) {
    if (part.length < MIN_LARGE_BYTES) small.push(part);
    else {
      if (small.length > 0) stream.write(Buffer.concat(small));
      stream.write(part);
      small = [];
    }
  }
  stream.write(Buffer.concat(small));
}

const lengthOf = (buffers: readonly Buffer[]): number =>
  buffers.reduce((sum, { length }) => sum + length, 0);

function int(size: 2 | 4, value: number): Buffer {
  const bytes = Buffer.allocUnsafe(size);
  bytes.writeIntBE(value, 0, size);
  return bytes;
}
