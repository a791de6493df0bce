import { performance } from 'node:perf_hooks';
import { setTimeout as sleep } from 'node:timers/promises';

const PROBE_MS = 2;
/**
 * The node is busy once its clients take the first share of the event loop, and until they take
 * less than the second. A publisher that waits for each confirm takes little, and is easily slowed.
 */
const BUSY_UTILIZATION = 0.2;
const IDLE_UTILIZATION = 0.03;
/**
 * A busy node rests this many times as long as the last step took, up to the limit. Sending the
 * bytes and storing them cost its clients about twice as much again as the step did.
 */
const REST_FACTOR = 20;
const MAX_REST_MS = 120;

/** Runs the steps of a backup at full speed on an idle node, and far apart on a busy one. */
export class Pacer {
  /** The time that the command takes to store a step's bytes counts as rest. */
  private restUntil = 0;
  private busy = false;

  async step<Result>(work: () => Promise<Result>): Promise<Result> {
    const rest = this.busy ? this.restUntil - performance.now() : 0;
    const before = performance.eventLoopUtilization();
    await sleep(Math.max(rest, PROBE_MS));
    const { utilization } = performance.eventLoopUtilization(before);
    this.busy = utilization > (this.busy ? IDLE_UTILIZATION : BUSY_UTILIZATION);
    const began = performance.now();
    const result = await work();
    const ended = performance.now();
    this.restUntil = ended + Math.min((ended - began) * REST_FACTOR, MAX_REST_MS);
    return result;
  }
}
