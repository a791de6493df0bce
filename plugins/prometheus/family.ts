import { Counter, Gauge, Registry } from 'prom-client';
import { forEachPaced } from 'warrenmq';

export type Labels = Readonly<Record<string, string>>;

/** One metric of some kind of subject. A name that ends in `_total` is that of a counter. */
export type Family<Subject> = readonly [
  name: string,
  help: string,
  read: (subject: Subject) => number,
];

/** Families by the names that `/metrics/detailed?family=` takes. */
export type Groups<Subject> = Readonly<Record<string, readonly Family<Subject>[]>>;

export interface Labelled<Subject> {
  readonly labels: Labels;
  readonly subject: Subject;
}

/** Writes each family for all the subjects. Those with the same labels are summed. */
export async function render<Subject>(
  prefix: string,
  families: readonly Family<Subject>[],
  subjects: readonly Labelled<Subject>[],
): Promise<string> {
  const labelNames = Object.keys(subjects[0]?.labels ?? {});
  let text = '';
  await forEachPaced(families, async ([name, help, read]) => {
    const registry = new Registry();
    const settings = { name: prefix + name, help, labelNames, registers: [registry] };
    const metric = name.endsWith('_total') ? new Counter(settings) : new Gauge(settings);
    await forEachPaced(subjects, ({ labels, subject }) => metric.inc(labels, read(subject)));
    text += await registry.metrics();
  });
  return text;
}
