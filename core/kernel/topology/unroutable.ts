const KEYS_KEPT = 10;

/** The messages that have passed through an exchange and reached no queue. */
export class Unroutable {
  count = 0;
  /** The last few different routing keys, the latest first. */
  readonly keys: string[] = [];

  note(key: string): void {
    const { keys } = this;
    this.count++;
    const known = keys.indexOf(key);
    let at = known >= 0 ? known : Math.min(keys.length, KEYS_KEPT - 1);
    for (; at > 0; at--) keys[at] = keys[at - 1]!;
    keys[0] = key;
  }
}
