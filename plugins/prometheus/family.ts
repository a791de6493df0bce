export type Labels = Readonly<Record<string, string>>;

/** One metric of some kind of subject. A name that ends in `_total` is that of a counter. */
export type Family<Subject> = readonly [
  name: string,
  help: string,
  read: (subject: Subject) => number,
];

/** Families by the names that `/metrics/detailed?family=` takes. */
export type Groups<Subject> = Readonly<Record<string, readonly Family<Subject>[]>>;

/** The subjects whose sum is one series, under the text of its labels. */
export type Series<Subject> = readonly [labels: string, subjects: readonly Subject[]];

/** The text of a scrape, in pieces that each take little time to make. */
export type Text = AsyncGenerator<string>;

const SUBJECTS_PER_PIECE = 1000;

const escaped = (value: string): string => value.replace(/["\\]/g, '\\$&').replaceAll('\n', '\\n');

export function labelText(labels: Labels): string {
  const pairs = Object.entries(labels).map(([name, value]) => `${name}="${escaped(value)}"`);
  return pairs.length === 0 ? '' : `{${pairs.join(',')}}`;
}

/**
 * Writes each family for all the series. prom-client would hold every series and write them in one
 * step, which with 100,000 queues stops the broker for seconds.
 */
export function* render<Subject>(
  prefix: string,
  families: readonly Family<Subject>[],
  series: Iterable<Series<Subject>>,
): Generator<string> {
  for (const [suffix, help, read] of families) {
    const name = prefix + suffix;
    const type = name.endsWith('_total') ? 'counter' : 'gauge';
    let text = `# HELP ${name} ${help}\n# TYPE ${name} ${type}\n`;
    let visited = 0;
    for (const [labels, subjects] of series) {
      let sum = 0;
      for (const subject of subjects) {
        sum += read(subject);
        if (++visited % SUBJECTS_PER_PIECE > 0) continue;
        yield text;
        text = '';
      }
      text += `${name}${labels} ${sum === Infinity ? '+Inf' : sum}\n`;
    }
    yield text;
  }
}
