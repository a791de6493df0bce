import { encodeJson } from './json.js';

const ITEMS_PER_PIECE = 500;
const DEPTH = 3;

/**
 * The JSON of plain data, in pieces that each take little time to make. A long list is cut up if
 * it is the value itself, or a field near the top, as the rows of a listing are.
 */
export function* jsonPieces(value: unknown, depth = DEPTH): Generator<string> {
  if (Array.isArray(value) && value.length > ITEMS_PER_PIECE) {
    for (let start = 0; start < value.length; start += ITEMS_PER_PIECE) {
      const items = encodeJson(value.slice(start, start + ITEMS_PER_PIECE)).slice(1, -1);
      yield (start === 0 ? '[' : ',') + items;
    }
    yield ']';
  } else if (depth > 0 && value?.constructor === Object) {
    const fields = Object.entries(value).filter(([, field]) => field !== undefined);
    yield '{';
    for (const [index, [name, field]] of fields.entries()) {
      yield `${index === 0 ? '' : ','}${encodeJson(name)}:`;
      yield* jsonPieces(field, depth - 1);
    }
    yield '}';
  } else yield encodeJson(value);
}
