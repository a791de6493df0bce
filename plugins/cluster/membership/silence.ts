import type { Node } from './status.js';

/**
 * Finds the members that have not renewed their lease for as long as it lasts. It goes by this
 * node's own clock, from when it first saw their latest beat, so no two clocks need agree.
 */
export class Silence {
  private seen = new Map<number, { readonly beat: number; readonly since: number }>();

  observe(members: readonly Node[]): Node[] {
    const now = performance.now();
    const before = this.seen;
    this.seen = new Map();
    return members.filter(({ id, beat, status }) => {
      const earlier = before.get(id);
      const since = earlier?.beat === beat ? earlier.since : now;
      this.seen.set(id, { beat, since });
      return now - since > status.lease;
    });
  }

  /** The database was away, so everyone gets a whole lease to come back. */
  forgive(): void {
    this.seen.clear();
  }
}
