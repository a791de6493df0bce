import { useEffect, useMemo, useState } from 'preact/hooks';
import { Store, useStore } from '../state/store.js';
import { type ApiError, changes, read } from './client.js';

const POLL_INTERVAL_MS = 2000;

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
      timer = setTimeout(() => (document.hidden ? wait() : load()), POLL_INTERVAL_MS);
    };

    void load();
    return () => {
      abort.abort();
      clearTimeout(timer);
    };
  }, [reader, repeats, changeCount]);

  return resource;
}
