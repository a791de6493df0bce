interface Level<T> {
  value: T | undefined;
  below: Map<string, Level<T>> | undefined;
}

const newLevel = <T>(): Level<T> => ({ value: undefined, below: undefined });

/** A filter that starts with a wildcard does not match a topic that starts with `$`. */
const isReserved = (name: string): boolean => name.startsWith('$');

/** Values by topic or by filter. It walks without recursion, as a topic can have 65,536 levels. */
export class TopicTree<T> {
  private readonly root = newLevel<T>();

  get(path: string): T | undefined {
    let level: Level<T> | undefined = this.root;
    for (const name of path.split('/')) level = level?.below?.get(name);
    return level?.value;
  }

  set(path: string, value: T): void {
    let level = this.root;
    for (const name of path.split('/')) {
      level.below ??= new Map();
      if (!level.below.has(name)) level.below.set(name, newLevel());
      level = level.below.get(name)!;
    }
    level.value = value;
  }

  delete(path: string): void {
    const names = path.split('/');
    const trail = [this.root];
    for (const name of names) {
      const next = trail.at(-1)!.below?.get(name);
      if (!next) return;
      trail.push(next);
    }
    let level = trail.pop()!;
    level.value = undefined;
    while (trail.length > 0 && level.value === undefined && !level.below?.size) {
      level = trail.pop()!;
      level.below!.delete(names.pop()!);
    }
  }

  /** In a tree of filters, the values of those that match a topic. */
  filtersMatching(topic: string): T[] {
    const found: (Level<T> | undefined)[] = [];
    let reached = [this.root];
    for (const [depth, name] of topic.split('/').entries()) {
      const next: (Level<T> | undefined)[] = [];
      for (const { below } of reached) {
        next.push(below?.get(name));
        if (depth === 0 && isReserved(name)) continue;
        next.push(below?.get('+'));
        found.push(below?.get('#'));
      }
      reached = next.filter((level) => level !== undefined);
    }
    for (const level of reached) found.push(level, level.below?.get('#'));
    return valuesOf(found);
  }

  /** In a tree of topics, the values of those that a filter matches. */
  topicsMatching(filter: string): T[] {
    let reached = [this.root];
    for (const name of filter.split('/')) {
      // With `#` the list grows as it is walked, and so takes in every level below.
      const next: Level<T>[] = name === '#' ? reached : [];
      for (const level of reached) {
        if (name !== '+' && name !== '#') {
          const named = level.below?.get(name);
          if (named) next.push(named);
          continue;
        }
        for (const [childName, child] of level.below ?? []) {
          if (level !== this.root || !isReserved(childName)) next.push(child);
        }
      }
      reached = next;
    }
    return valuesOf(reached);
  }
}

function valuesOf<T>(levels: readonly (Level<T> | undefined)[]): T[] {
  return levels.map((level) => level?.value).filter((value) => value !== undefined);
}
