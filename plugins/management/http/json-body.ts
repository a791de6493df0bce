import { Readable } from 'node:stream';
import { setImmediate as nextTurn } from 'node:timers/promises';
import { encodeJson, jsonPieces, mapPaced } from 'warrenmq';
import { narrow } from './columns.js';
import { FullListing, Page } from './listing.js';

/** An answer of fewer characters is sent whole, with its length. */
const CHUNK_SIZE = 128 * 1024;

/**
 * A result as JSON, narrowed to `columns`. A long one is made only as fast as its client reads it,
 * so it is never in memory whole, and other clients are served in between.
 */
export async function jsonBody(result: unknown, columns?: string): Promise<string | Readable> {
  const pieces = piecesOf(result, narrow(columns));
  const first = await nextChunk(pieces);
  if (first.length < CHUNK_SIZE) return first;

  async function* chunks(): AsyncGenerator<string> {
    for (let chunk = first; chunk !== ''; chunk = await nextChunk(pieces)) {
      yield chunk;
      await nextTurn();
    }
  }
  return Readable.from(chunks(), { objectMode: false });
}

async function nextChunk(pieces: AsyncIterator<string>): Promise<string> {
  let chunk = '';
  while (chunk.length < CHUNK_SIZE) {
    const { done, value } = await pieces.next();
    if (done) break;
    chunk += value;
  }
  return chunk;
}

async function* piecesOf(
  result: unknown,
  narrowed: (row: unknown) => unknown,
): AsyncGenerator<string> {
  if (result instanceof Page) {
    yield encodeJson({ ...result.counts, items: narrowed(result.items) });
  } else if (result instanceof FullListing) {
    const { subjects, row } = result;
    yield '[';
    for (const [index, batch] of subjects.entries()) {
      if (index > 0) yield nextTurn(',');
      yield encodeJson(narrowed(await mapPaced(batch, row))).slice(1, -1);
    }
    yield ']';
  } else yield* jsonPieces(narrowed(result));
}
