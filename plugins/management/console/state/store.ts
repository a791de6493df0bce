import { useLayoutEffect, useState } from 'preact/hooks';

/** A value that components share, and are drawn again for when it changes. */
export class Store<Value> {
  readonly #watchers = new Set<(value: Value) => void>();
  #value: Value;

  constructor(value: Value) {
    this.#value = value;
  }

  get value(): Value {
    return this.#value;
  }

  set(value: Value): void {
    this.#value = value;
    for (const watcher of this.#watchers) watcher(value);
  }

  /** Calls `watcher` now and on every change, until the function that it returns is called. */
  watch(watcher: (value: Value) => void): () => void {
    this.#watchers.add(watcher);
    watcher(this.#value);
    return () => this.#watchers.delete(watcher);
  }
}

/** A store that is kept in the browser's storage. */
export function keptStore<Value>(storage: Storage, name: string, initial: Value): Store<Value> {
  const key = `warrenmq.v1.${name}`;
  const store = new Store<Value>(JSON.parse(storage.getItem(key) ?? 'null') ?? initial);
  store.watch((value) => {
    if (value === initial) storage.removeItem(key);
    else storage.setItem(key, JSON.stringify(value));
  });
  return store;
}

export function useStore<Value>(store: Store<Value>): Value {
  const [, redraw] = useState(store.value);
  useLayoutEffect(() => store.watch(redraw), [store]);
  return store.value;
}
