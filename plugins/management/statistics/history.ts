import type { Clock, JsonObject } from 'warrenmq';
import type { Query } from '../http/call.js';
import type { Options } from '../options.js';

/** Counts under the names that the API gives them, such as `publish` or `messages_ready`. */
export type Reading = Readonly<Record<string, number>>;

const NOTHING: Reading = {};

/** The recent readings of one thing. Only changes are kept, so what is idle takes no room. */
class Series {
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

/** Selects the retention: samples of totals are kept longer than those of single objects. */
export type Scale = 'objects' | 'totals';

/** The query parameters `lengths_age` and `lengths_incr`, and their like, ask for samples. */
export type Chart = 'lengths' | 'msg_rates' | 'data_rates' | 'churn_rates';

/** The clocks round differently, so a smaller difference does not mean that the time was set. */
const MIN_STEP_MS = 100;

const rounded = (rate: number): number => Math.round(rate * 10) / 10;

// Cached, because V8 interns a concatenated key at each use, which doubles the cost of a row.
const detailNames: Record<string, string> = {};
const detailsOf = (name: string): string => (detailNames[name] ??= `${name}_details`);

/** The recent samples of all counts. Rates and the points of charts are computed from them. */
export class History {
  /** The waits for the storage, which the kernel does not count. */
  readonly syncs = { count: 0, milliseconds: 0 };
  private readonly intervalMs: number;
  private readonly series = new WeakMap<object, Series>();
  private readonly started: number;
  private latestRound: number;
  /** Rates are measured from here. The latest round may be too recent, or still under way. */
  private previousRound: number;
  /** Samples are timed by the monotonic clock. Adding this gives the timestamps of charts. */
  private wallOffset = 0;

  constructor(
    private readonly clock: Clock,
    private readonly wallClock: Clock,
    private readonly settings: Options['samples'],
  ) {
    this.intervalMs = settings.interval * 1000;
    this.started = this.latestRound = this.previousRound = clock.now();
  }

  /** When the next round of samples is due. Rounds keep to a grid, as the points of charts do. */
  get nextDue(): number {
    return this.latestRound + this.intervalMs;
  }

  nextRound(): void {
    const now = this.clock.now();
    const offset = this.wallClock.now() - now;
    if (Math.abs(offset - this.wallOffset) >= MIN_STEP_MS) this.wallOffset = offset;
    this.previousRound = this.latestRound;
    this.latestRound = now - ((now - this.started) % this.intervalMs);
  }

  knows(subject: object): boolean {
    return this.series.has(subject);
  }

  record(subject: object, reading: Reading, scale: Scale): void {
    const series = this.series.get(subject) ?? new Series();
    this.series.set(subject, series);
    const keepSince = this.latestRound - this.settings[scale] * 1000;
    series.record(this.latestRound, reading, Math.min(keepSince, this.previousRound));
  }

  /**
   * Gives each count its `_details`: the rate and, if the query asks, samples. `current` is the
   * sum over all the subjects.
   */
  detail(subjects: readonly object[], current: Reading, view: View): JsonObject {
    const at = (time: number): Reading => {
      const readings = subjects.map((subject) => this.series.get(subject)?.at(time) ?? NOTHING);
      return readings.length === 1 ? readings[0]! : sum(readings);
    };
    const before = at(this.previousRound);
    const seconds = Math.max(1, (this.clock.now() - this.previousRound) / 1000);
    const past = this.times(view).map((time) => ({
      timestamp: time + this.wallOffset,
      reading: at(time),
    }));

    const fields: Record<string, unknown> = {};
    for (const name in current) {
      const value = current[name]!;
      const rate = rounded((value - (before[name] ?? 0)) / seconds);
      const samples = past.map(({ timestamp, reading }) => ({
        sample: reading[name] ?? 0,
        timestamp,
      }));
      fields[name] = value;
      fields[detailsOf(name)] = samples.length > 0 ? { rate, ...summarise(samples) } : { rate };
    }
    return fields;
  }

  /** The times of the samples that the query asks for and that exist, latest first. */
  private times({ query, chart, scale }: View): number[] {
    const age = Math.min(Number(query[`${chart}_age`]), this.settings[scale]) * 1000;
    const step = Math.max(Number(query[`${chart}_incr`]) * 1000, this.intervalMs);
    const earliest = Math.max(this.latestRound - age, this.started);
    const times: number[] = [];
    if (Number.isNaN(step)) return times;
    for (let time = this.latestRound; time >= earliest; time -= step) times.push(time);
    return times;
  }
}

export interface View {
  readonly query: Query;
  readonly chart: Chart;
  readonly scale: Scale;
}

function summarise(samples: readonly { sample: number; timestamp: number }[]): JsonObject {
  const last = samples[0]!;
  const first = samples.at(-1)!;
  const seconds = (last.timestamp - first.timestamp) / 1000;
  return {
    samples,
    avg: samples.reduce((total, { sample }) => total + sample, 0) / samples.length,
    avg_rate: seconds === 0 ? 0 : rounded((last.sample - first.sample) / seconds),
  };
}
