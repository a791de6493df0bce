// A page may have been open for hours, and a PUT replaces or creates whatever it names. So an edit
// is saved on top of what the broker has now, and never on top of what the page last read.

import { encodeJson } from './json.js';

const LOOK_AGAIN = 'Nothing was saved. Close this dialog to see how things stand.';

export function deletedMeanwhile(): Error {
  return new Error(`It has been deleted since this page was loaded. ${LOOK_AGAIN}`);
}

export function changedMeanwhile(what: string): Error {
  return new Error(`Someone else has set ${what} since this page was loaded. ${LOOK_AGAIN}`);
}

export function isSame(one: unknown, other: unknown): boolean {
  return encodeJson(one) === encodeJson(other);
}

/** `current` with the fields in which `typed` differs from `shown`. Throws if both changed one. */
export function withEdits<Values extends object>(
  current: Values,
  shown: Values,
  typed: Values,
): Values {
  const result = { ...current };
  for (const field of Object.keys(typed) as (keyof Values & string)[]) {
    if (isSame(typed[field], shown[field]) || isSame(typed[field], current[field])) continue;
    if (!isSame(current[field], shown[field])) throw changedMeanwhile(`“${field}”`);
    result[field] = typed[field];
  }
  return result;
}
