import { forEachPaced, type Vhost } from 'warrenmq';
import { type Family, type Groups, type Labels, labelText, render, type Text } from './family.js';

/** What one endpoint shows. */
export interface Selection {
  readonly prefix: string;
  readonly vhosts: readonly Vhost[];
  /** Whether objects have labels, or are summed. */
  readonly labelled: boolean;
  wants(group: string): boolean;
}

/** One kind of object, such as queues. */
export interface Kind<Item, Subject> {
  readonly groups: Groups<Subject>;
  within(vhost: Vhost): Iterable<Item>;
  /** What the families read of it. */
  measure(item: Item): Subject | Promise<Subject>;
  labels(item: Item): Labels;
}

export function chosen<Subject>(groups: Groups<Subject>, { wants }: Selection): Family<Subject>[] {
  return Object.entries(groups).flatMap(([group, families]) => (wants(group) ? families : []));
}

/** The wanted families of one kind of object. If there are none, no object is looked at. */
export async function* section<Item, Subject>(
  selection: Selection,
  kind: Kind<Item, Subject>,
): Text {
  const families = chosen(kind.groups, selection);
  if (families.length === 0) return;
  function* items(): Iterable<Item> {
    for (const vhost of selection.vhosts) if (!vhost.deleted) yield* kind.within(vhost);
  }
  // By their labels, since two objects can have one name: a queue that is made again meanwhile.
  const series = new Map<string, Subject[]>(selection.labelled ? [] : [['', []]]);
  await forEachPaced(items(), async (item) => {
    const subject = await kind.measure(item);
    if (selection.labelled) series.set(labelText(kind.labels(item)), [subject]);
    else series.get('')!.push(subject);
  });
  if (series.size > 0) yield* render(selection.prefix, families, series);
}
