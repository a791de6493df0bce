import { LargeMap } from 'warrenmq';

/** Most levels have only one child, and a Map for it would take four times the memory. */
class Level<T> {
  value: T | undefined;
  private below: Level<T> | LargeMap<string, Level<T>> | undefined;

  constructor(readonly name: string) {}

  get unused(): boolean {
    return this.value === undefined && this.below === undefined;
  }

  get hasChildren(): boolean {
    return this.below !== undefined;
  }

  children(): Iterable<Level<T>> {
    if (this.below instanceof LargeMap) return this.below.values();
    return this.below ? [this.below] : [];
  }

  child(name: string): Level<T> | undefined {
    if (this.below instanceof LargeMap) return this.below.get(name);
    return this.below?.name === name ? this.below : undefined;
  }

  add(name: string): Level<T> {
    const child = new Level<T>(name);
    if (this.below instanceof Level) {
      this.below = new LargeMap<string, Level<T>>().set(this.below.name, this.below);
    }
    this.below = this.below?.set(name, child) ?? child;
    return child;
  }

  remove({ name }: Level<T>): void {
    if (this.below instanceof LargeMap && this.below.size > 1) this.below.delete(name);
    else this.below = undefined;
  }
}

/** A filter that starts with a wildcard does not match a topic that starts with `$`. */
const isReserved = (name: string): boolean => name.startsWith('$');

/** Values by topic or by filter. It walks without recursion, as a topic can have 65,536 levels. */
export class TopicTree<T> {
  private readonly root = new Level<T>('');

  get(path: string): T | undefined {
    let level: Level<T> | undefined = this.root;
    for (const name of path.split('/')) level = level?.child(name);
    return level?.value;
  }

  set(path: string, value: T): void {
    let level = this.root;
    for (const name of path.split('/')) level = level.child(name) ?? level.add(name);
    level.value = value;
  }

  delete(path: string): void {
    const levels = [this.root];
    for (const name of path.split('/')) {
      const next = levels.at(-1)!.child(name);
      if (!next) return;
      levels.push(next);
    }
    levels.at(-1)!.value = undefined;
    while (levels.length > 1 && levels.at(-1)!.unused) {
      const unused = levels.pop()!;
      levels.at(-1)!.remove(unused);
    }
  }

  /** In a tree of filters, the values of those that match a topic. */
  filtersMatching(topic: string): T[] {
    const found: (Level<T> | undefined)[] = [];
    let reached = [this.root];
    for (const [depth, name] of topic.split('/').entries()) {
      const next: (Level<T> | undefined)[] = [];
      for (const level of reached) {
        next.push(level.child(name));
        if (depth === 0 && isReserved(name)) continue;
        next.push(level.child('+'));
        found.push(level.child('#'));
      }
      reached = next.filter((level) => level !== undefined);
      if (reached.length === 0) break;
    }
    for (const level of reached) found.push(level, level.child('#'));
    return found.map((level) => level?.value).filter((value) => value !== undefined);
  }

  /**
   * In a tree of topics, the values of those that a filter matches, the shallowest first. Each step
   * on the way yields `undefined`, so the caller can pause there. The tree may change meanwhile.
   */
  *topicsMatching(filter: string): Generator<T | undefined> {
    const names = filter.split('/');
    let reached = [this.root];
    for (const [depth, name] of names.entries()) {
      const wild = name === '+' || name === '#';
      const last = depth === names.length - 1;
      if (name === '#') for (const level of reached) yield level.value;
      // With `#` the list grows as it is walked, and so takes in every level below.
      const next: Level<T>[] = name === '#' ? reached : [];
      for (const level of reached) {
        for (const child of wild ? level.children() : [level.child(name)]) {
          const matches = child && !(wild && level === this.root && isReserved(child.name));
          // Leaves are not listed, so that a paused walk holds little.
          if (matches && (!last || child.hasChildren)) next.push(child);
          yield matches && last ? child.value : undefined;
        }
      }
      reached = next;
    }
  }
}
