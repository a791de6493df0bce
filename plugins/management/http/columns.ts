/** The fields to keep: `true` for a whole one, or else those within it. */
type Selection = Map<string, Selection | true>;

const isObject = (value: unknown): value is Record<string, unknown> =>
  typeof value === 'object' && value !== null;

/** The value at a path such as `message_stats.publish`, already split at its dots. */
export function valueAt(row: unknown, path: readonly string[]): unknown {
  let value = row;
  for (const step of path) {
    if (!isObject(value) || !Object.hasOwn(value, step)) return undefined;
    value = value[step];
  }
  return value;
}

/** Applies `?columns=name,message_stats.publish` to a row. */
export function narrow(columns: string | undefined): (row: unknown) => unknown {
  if (!columns) return (row) => row;
  const selection: Selection = new Map();
  for (const column of columns.split(',')) select(selection, column.split('.'));
  return (row) => pick(row, selection);
}

function select(selection: Selection, path: readonly string[]): void {
  let level = selection;
  for (const step of path.slice(0, -1)) {
    const next = level.get(step) ?? new Map();
    if (next === true) return;
    level.set(step, next);
    level = next;
  }
  level.set(path.at(-1)!, true);
}

function pick(value: unknown, selection: Selection | true): unknown {
  if (selection === true || !isObject(value)) return value;
  if (Array.isArray(value)) return value.map((item) => pick(item, selection));
  const kept = Object.keys(value).filter((name) => selection.has(name));
  return Object.fromEntries(kept.map((name) => [name, pick(value[name], selection.get(name)!)]));
}
