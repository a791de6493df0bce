import type { NodeInfo } from './status.js';

/**
 * Finds the members that have not renewed their lease for as long as it lasts. It goes by this
 * node's own clock, from when it first saw their latest beat, so no two clocks need agree.
 */
export class FailureDetector {
  private seen = new Map<number, { readonly beat: number; readonly since: number }>();

  /** Notes the members' beats, and returns those whose lease has run out. */
  observe(members: readonly NodeInfo[]): NodeInfo[] {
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

  /** Gives every member a whole lease again, as after an outage of the database. */
  reset(): void {
    this.seen.clear();
  }
}
