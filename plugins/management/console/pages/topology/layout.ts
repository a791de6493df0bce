import type { Graph } from './graph.js';

export interface Place {
  column: number;
  row: number;
}

/**
 * Places the nodes so that messages flow from left to right. A depth-first walk makes a forest, in
 * which each leaf has a row of its own and each parent is level with the middle of its children.
 * A link that closes a cycle is ignored, and so is drawn backwards.
 */
export function arrange({ nodes, links }: Graph): Place[] {
  const places: Place[] = [];
  const entered = new Set<number>();
  const finished: number[] = [];
  const forward = nodes.map((): number[] => []);
  let rows = 0;

  function walk(node: number): number {
    entered.add(node);
    const childRows: number[] = [];
    for (const { to } of links.filter(({ from }) => from === node)) {
      if (!entered.has(to)) childRows.push(walk(to));
      if (places[to]) forward[node]!.push(to);
    }
    const row = childRows.length > 0 ? (childRows[0]! + childRows.at(-1)!) / 2 : rows++;
    places[node] = { column: 0, row };
    finished.push(node);
    return row;
  }

  const fed = new Set(links.map(({ to }) => to));
  const sourcesFirst = [...nodes.keys()].sort((a, b) => Number(fed.has(a)) - Number(fed.has(b)));
  for (const node of sourcesFirst) {
    if (entered.has(node)) continue;
    walk(node);
    rows += 0.3;
  }

  for (const node of finished.reverse()) {
    // A queue that nothing is bound to still lines up with the other queues.
    const place = places[node]!;
    if (nodes[node]!.kind === 'queue') place.column ||= 1;
    for (const next of forward[node]!) {
      places[next]!.column = Math.max(places[next]!.column, place.column + 1);
    }
  }
  return places;
}
