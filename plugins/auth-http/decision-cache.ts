import { createHmac, randomBytes } from 'node:crypto';
import type { Clock } from 'warrenmq';
import type { Client } from './client.js';
import type { Options } from './options.js';

/** The words after `allow`, or `undefined` for `deny`. */
type Decision = readonly string[] | undefined;

/** Caches the server's answers, but only `allow`. Equal requests in flight are sent once. */
export class DecisionCache {
  /** In the order in which they expire. */
  private readonly allowed = new Map<string, { words: readonly string[]; until: number }>();
  private readonly pending = new Map<string, Promise<Decision>>();
  /** Cache keys are keyed hashes, so that no password stays in memory. */
  private readonly secret = randomBytes(32);

  constructor(
    private readonly client: Client,
    private readonly clock: Clock,
    private readonly options: Options,
  ) {}

  async ask(address: string, fields: Readonly<Record<string, string>>): Promise<Decision> {
    const form = new URLSearchParams(fields).toString();
    const key = createHmac('sha256', this.secret).update(`${address} ${form}`).digest('base64');
    const known = this.allowed.get(key);
    if (known && known.until > this.clock.now()) return known.words;
    let answer = this.pending.get(key);
    if (!answer) {
      answer = this.client
        .ask(address, form)
        .then((decision) => this.remember(key, decision))
        .finally(() => this.pending.delete(key));
      this.pending.set(key, answer);
    }
    return answer;
  }

  private remember(key: string, words: Decision): Decision {
    const { allowed } = this;
    const { cacheTtl, cacheSize } = this.options;
    const now = this.clock.now();
    allowed.delete(key);
    if (words) allowed.set(key, { words, until: now + cacheTtl });
    for (const [oldest, { until }] of allowed) {
      if (until > now && allowed.size <= cacheSize) break;
      allowed.delete(oldest);
    }
    return words;
  }
}
