import type { Vhost } from 'warrenmq';
import { type Family, type Groups, type Labelled, type Labels, render } from './family.js';

/** What one endpoint shows. */
export interface Selection {
  readonly prefix: string;
  readonly vhosts: readonly Vhost[];
  /** Whether objects have labels, or are summed. */
  readonly labelled: boolean;
  wants(group: string): boolean;
}

export const NO_LABELS: Labels = {};

export function chosen<Subject>(groups: Groups<Subject>, { wants }: Selection): Family<Subject>[] {
  return Object.entries(groups).flatMap(([group, families]) => (wants(group) ? families : []));
}

/** The wanted families of one kind of object. If there are none, no object is looked at. */
export async function section<Subject>(
  selection: Selection,
  groups: Groups<Subject>,
  within: (vhost: Vhost) => Iterable<Subject> | Promise<Subject[]>,
  labelsOf: (subject: Subject) => Labels,
): Promise<string> {
  const families = chosen(groups, selection);
  if (families.length === 0) return '';
  const subjects: Labelled<Subject>[] = [];
  for (const vhost of selection.vhosts) {
    for (const subject of vhost.deleted ? [] : await within(vhost)) {
      subjects.push({ labels: selection.labelled ? labelsOf(subject) : NO_LABELS, subject });
    }
  }
  return render(selection.prefix, families, subjects);
}
