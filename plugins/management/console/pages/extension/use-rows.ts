import { useMemo } from 'preact/hooks';
import { read, withQuery } from '../../api/client.js';
import type { Fields } from '../../api/types.js';
import { type Reader, type Resource, usePolled } from '../../api/use-resource.js';

/** The most rows of a live log that are kept. */
const LOG_LENGTH = 1000;

/** Reads a live log: each call asks only for what is new, and gives the newest first. */
function follower(source: string, query: Record<string, string>, field: string): Reader<Fields[]> {
  let rows: Fields[] = [];
  return async (signal) => {
    const after = `${rows[0]?.[field] ?? ''}`;
    try {
      const newer = await read<Fields[]>(withQuery(source, { ...query, after }), signal);
      rows = [...newer.reverse(), ...rows].slice(0, LOG_LENGTH);
      return rows;
    } catch (error) {
      // A broker that has restarted numbers its rows from the beginning.
      if (!signal.aborted) rows = [];
      throw error;
    }
  };
}

export function useRows(
  source: string,
  query: Record<string, string>,
  follow: string | undefined,
): Resource<Fields[]> {
  const target = withQuery(source, query);
  const reader = useMemo<Reader<Fields[]>>(
    () => (follow ? follower(source, query, follow) : (signal) => read(target, signal)),
    [target],
  );
  return usePolled(reader, true);
}
