import { readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';

/** All that clients have published and received, and what is wrong with it. */
export class History {
  /** By body: `{ queue, publisher, number, delayed, at, outcome }`. */
  published = new Map();
  /** In the order of arrival: `{ body, queue, consumer, redelivered, at }`. */
  deliveries = [];

  /** `directory` has the files of the plugin `witness`. */
  constructor(directory) {
    this.directory = directory;
  }

  count(outcome) {
    return [...this.published.values()].filter((one) => one.outcome === outcome).length;
  }

  /** Confirmed, and not delivered. */
  lost() {
    const received = new Set(this.deliveries.map(({ body }) => body));
    const confirmed = [...this.published].filter(([, { outcome }]) => outcome === 'ack');
    return confirmed.map(([body]) => body).filter((body) => !received.has(body));
  }

  /** Neither confirmed nor nacked, though their connection is open. */
  hanging() {
    return [...this.published].filter(([, { outcome }]) => !outcome).map(([body]) => body);
  }

  /** Delivered from a queue that they were never published to. */
  invented() {
    return this.deliveries.filter(({ body, queue }) => this.published.get(body)?.queue !== queue);
  }

  /** Delivered as new a second time, or after a later message of their publisher. */
  disordered() {
    const seen = new Set();
    const latest = new Map();
    return this.deliveries.filter(({ body, queue, consumer, redelivered }) => {
      const { publisher, number, delayed } = this.published.get(body) ?? {};
      if (redelivered || delayed) return false;
      const stream = `${publisher} ${queue} ${consumer}`;
      const wrong = seen.has(body) || number < latest.get(stream);
      seen.add(body);
      latest.set(stream, number);
      return wrong;
    });
  }

  tenures() {
    const files = readdirSync(this.directory).filter((name) => name.endsWith('.json'));
    return files.flatMap((name) => JSON.parse(readFileSync(join(this.directory, name), 'utf8')));
  }

  /** Pairs of holders that have acted for one queue at the same time. */
  overlaps() {
    const tenures = this.tenures();
    const during = (one, other) => one.from > other.from && one.from < other.until;
    return tenures.flatMap((one) =>
      tenures
        .filter((other) => other.queue === one.queue && during(one, other))
        .map((other) => [other, one]),
    );
  }

  /** For each queue that has done so, when it first delivered a message confirmed since `time`. */
  servedSince(time) {
    const served = new Map();
    for (const { body, queue, at } of this.deliveries) {
      const { outcome, at: sent } = this.published.get(body) ?? {};
      if (sent > time && outcome === 'ack' && !served.has(queue)) served.set(queue, at);
    }
    return served;
  }
}
