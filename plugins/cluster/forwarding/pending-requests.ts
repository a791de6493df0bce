import { BrokerError, Deferred, Ring } from 'warrenmq';
import type { Resource, Target } from './target.js';

/** Beyond this many bytes on the node, a publisher whose message has to wait is held up too. */
const MAX_BYTES = 32 * 1024 * 1024;
/** What a request costs besides its message, so that empty ones count too. */
const REQUEST_OVERHEAD_BYTES = 256;

export interface Request {
  run(target: Target): void;
  fail(reason: BrokerError): void;
  readonly bytes?: number;
  /** When to give up, by `performance.now`. */
  readonly deadline: number;
}

/** A queue or exchange that requests are made to. */
export interface Destination {
  readonly resource: Resource;
  /** Returns nothing while it has no holder, or its declaration is not stored yet. */
  locate(): Target | undefined;
}

interface Backlog {
  readonly requests: Ring<Request>;
  /** Resolved when a request leaves. Publishers wait for it. */
  shrunk?: Deferred | undefined;
}

/** Keeps requests, in order, until their destination can be located. */
export class PendingRequests {
  private readonly backlogs = new Map<Destination, Backlog>();
  private bytes = 0;

  constructor(private readonly timeoutMs: number) {}

  /** The deadline of a request that is made now. */
  newDeadline(): number {
    return performance.now() + this.timeoutMs;
  }

  /** Where a request can go at once, without overtaking any that waits. */
  readyTarget(destination: Destination): Target | undefined {
    if (this.backlogs.size > 0 && this.backlogs.has(destination)) return undefined;
    return destination.locate();
  }

  /** Runs a request now if it can, and otherwise keeps it. */
  submit(destination: Destination, request: Request): void {
    const target = this.readyTarget(destination);
    if (target) {
      request.run(target);
      return;
    }
    const backlog = this.backlogs.get(destination) ?? { requests: new Ring() };
    this.backlogs.set(destination, backlog);
    backlog.requests.push(request);
    this.bytes += REQUEST_OVERHEAD_BYTES + (request.bytes ?? 0);
  }

  /** What a publisher to this destination should wait for, if too much is pending. */
  backPressureOn(destination: Destination): Promise<void> | undefined {
    const backlog = this.backlogs.get(destination);
    if (!backlog || this.bytes <= MAX_BYTES) return undefined;
    backlog.shrunk ??= new Deferred();
    return backlog.shrunk.promise;
  }

  /** Runs the requests of a destination for as long as it can be located. */
  dispatch(destination: Destination): void {
    const backlog = this.backlogs.get(destination);
    while (backlog && backlog.requests.length > 0) {
      const target = destination.locate();
      if (!target) return;
      const request = backlog.requests.shift()!;
      this.release(destination, backlog, request);
      request.run(target);
    }
  }

  dispatchAll(): void {
    for (const destination of this.backlogs.keys()) this.dispatch(destination);
  }

  /** Fails the requests whose deadline has passed. */
  expire(): void {
    const now = performance.now();
    for (const destination of this.backlogs.keys()) {
      const { label } = destination.resource;
      const reason = `${label} is out of service: no node that can be reached has it`;
      this.fail(destination, new BrokerError('unavailable', reason), now);
      this.dispatch(destination);
    }
  }

  /** Fails the requests of a destination: all of them, or those with a deadline up to `dueBy`. */
  fail(destination: Destination, reason: BrokerError, dueBy = Infinity): void {
    const backlog = this.backlogs.get(destination);
    if (!backlog) return;
    const failed: Request[] = [];
    backlog.requests.retain((request) => {
      if (request.deadline <= dueBy) failed.push(request);
      return request.deadline > dueBy;
    });
    for (const request of failed) this.release(destination, backlog, request);
    for (const request of failed) request.fail(reason);
  }

  private release(destination: Destination, backlog: Backlog, { bytes = 0 }: Request): void {
    if (backlog.requests.length === 0) this.backlogs.delete(destination);
    this.bytes -= REQUEST_OVERHEAD_BYTES + bytes;
    backlog.shrunk?.resolve();
    backlog.shrunk = undefined;
  }
}
