import { createHmac, randomBytes } from 'node:crypto';
import type { Clock } from 'warrenmq';
import type { Client } from './client.js';
import type { Options } from './options.js';

/** The words after `allow`, or `undefined` for `deny`. */
type Verdict = readonly string[] | undefined;

/** The server's answers. It remembers only an `allow`, and equal questions share one request. */
export class Verdicts {
  /** In the order in which they expire. */
  private readonly allowed = new Map<string, { words: readonly string[]; until: number }>();
  private readonly pending = new Map<string, Promise<Verdict>>();
  /** Questions are known by a keyed hash, so that no password stays in memory. */
  private readonly secret = randomBytes(32);

  constructor(
    private readonly client: Client,
    private readonly clock: Clock,
    private readonly options: Options,
  ) {}

  async ask(address: string, fields: Readonly<Record<string, string>>): Promise<Verdict> {
    const form = new URLSearchParams(fields).toString();
    const question = createHmac('sha256', this.secret)
      .update(`${address} ${form}`)
      .digest('base64');
    const known = this.allowed.get(question);
    if (known && known.until > this.clock.now()) return known.words;
    let answer = this.pending.get(question);
    if (!answer) {
      answer = this.client
        .ask(address, form)
        .then((verdict) => this.remember(question, verdict))
        .finally(() => this.pending.delete(question));
      this.pending.set(question, answer);
    }
    return answer;
  }

  private remember(question: string, words: Verdict): Verdict {
    const { allowed } = this;
    const { cacheTtl, cacheSize } = this.options;
    const now = this.clock.now();
    allowed.delete(question);
    if (words) allowed.set(question, { words, until: now + cacheTtl });
    for (const [oldest, { until }] of allowed) {
      if (until > now && allowed.size <= cacheSize) break;
      allowed.delete(oldest);
    }
    return words;
  }
}
