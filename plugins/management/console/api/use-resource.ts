import { useEffect, useMemo, useState } from 'preact/hooks';
import { Store, useStore } from '../state/store.js';
import { type ApiError, changes, read, withQuery } from './client.js';

const POLL_INTERVAL_MS = 2000;
const CHART_POINTS = 120;

/** While true, nothing is read again unless the operator changes something. */
export const paused = new Store(false);

export interface Resource<Data> {
  readonly data?: Data;
  readonly error?: ApiError;
}

export type Reader<Data> = (signal: AbortSignal) => Promise<Data>;

/** Reads a path of the API, again after each change and, if it is `live`, every few seconds. */
export function useResource<Data>(target: string | undefined, live = true): Resource<Data> {
  const reader = useMemo<Reader<Data> | undefined>(
    () => (target === undefined ? undefined : (signal) => read(target, signal)),
    [target],
  );
  return usePolled(reader, live);
}

/** Reads a resource together with the samples of its last `age` seconds, for charts. */
export function useCharted<Data>(target: string, age = 600): Resource<Data> {
  const step = Math.ceil(age / CHART_POINTS);
  const query = { lengths_age: age, lengths_incr: step, msg_rates_age: age, msg_rates_incr: step };
  return useResource(withQuery(target, query));
}

/** The last answer stays until the next one comes, so a list does not flicker as it is filtered. */
export function usePolled<Data>(reader: Reader<Data> | undefined, live: boolean): Resource<Data> {
  const [resource, setResource] = useState<Resource<Data>>({});
  const changeCount = useStore(changes);
  const repeats = !useStore(paused) && live;

  useEffect(() => {
    if (!reader) return setResource({});
    const abort = new AbortController();
    let timer: number | undefined;

    const load = async (): Promise<void> => {
      try {
        setResource({ data: await reader(abort.signal) });
      } catch (thrown) {
        if (abort.signal.aborted) return;
        const error = thrown as ApiError;
        // After an outage the last figures stay on screen. After a refusal they are removed.
        setResource(({ data }) => ({ data: error.status ? undefined : data, error }));
      }
      if (repeats && !abort.signal.aborted) wait();
    };
    // Timed from the answer, so that requests never pile up on a busy broker.
    const wait = (): void => {
      timer = window.setTimeout(() => (document.hidden ? wait() : load()), POLL_INTERVAL_MS);
    };

    void load();
    return () => {
      abort.abort();
      clearTimeout(timer);
    };
  }, [reader, repeats, changeCount]);

  return resource;
}
