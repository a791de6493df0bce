/** Counts under the names that the API gives them, such as `publish` or `messages_ready`. */
export type Reading = Readonly<Record<string, number>>;

export const NOTHING: Reading = {};

/** The recent readings of one thing. Only changes are kept, so what is idle takes no room. */
export class Series {
  private readonly samples: { readonly time: number; readonly reading: Reading }[] = [];

  record(time: number, reading: Reading, keepSince: number): void {
    const last = this.samples.at(-1)?.reading ?? NOTHING;
    const changed = Object.keys(reading).some((name) => reading[name] !== (last[name] ?? 0));
    if (changed) this.samples.push({ time, reading });
    while ((this.samples[1]?.time ?? Infinity) <= keepSince) this.samples.shift();
  }

  at(time: number): Reading {
    let low = 0;
    let high = this.samples.length;
    while (low < high) {
      const middle = (low + high) >> 1;
      if (this.samples[middle]!.time <= time) low = middle + 1;
      else high = middle;
    }
    return this.samples[low - 1]?.reading ?? NOTHING;
  }
}

export function sum(readings: Iterable<Reading>): Reading {
  const total: Record<string, number> = {};
  for (const reading of readings) {
    for (const name in reading) total[name] = (total[name] ?? 0) + reading[name]!;
  }
  return total;
}
