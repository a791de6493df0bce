import { BrokerError, Ring } from 'warrenmq';
import type { Resource, Target } from './place.js';
import type { Routes } from './routes.js';

/** What a request costs besides its message, so that empty ones count too. */
const OVERHEAD = 256;

/** Something that is to be done to a queue as soon as it has a holder. */
interface Request {
  run(target: Target): void;
  fail(reason: BrokerError): void;
  readonly bytes?: number;
  /** When to give up, by `performance.now`. */
  readonly deadline: number;
}

/** Finds a resource, and keeps its requests in order while it is undeclared or has no holder. */
export class Lobby {
  private readonly waiting = new Ring<Request>();
  private declaration: 'unknown' | 'awaited' | 'stored' = 'unknown';
  private generation = -1;
  private place: unknown;
  private found: Target | undefined;

  constructor(
    private readonly routes: Routes,
    private readonly resource: Resource,
    private readonly log: string,
  ) {}

  /** Where a request can go at once, overtaking none. */
  get target(): Target | undefined {
    return this.waiting.length === 0 ? this.find() : undefined;
  }

  submit(request: Request): void {
    const { target, routes } = this;
    if (target) {
      request.run(target);
      return;
    }
    this.waiting.push(request);
    routes.lobbies.add(this);
    routes.countWaiting(OVERHEAD + (request.bytes ?? 0));
  }

  proceed(): void {
    const { waiting } = this;
    for (let target = this.find(); target && waiting.length > 0; target = this.find()) {
      const request = waiting.shift()!;
      this.forget(request);
      request.run(target);
    }
  }

  expire(): void {
    const now = performance.now();
    const reason = `${this.resource.label} is out of service: no node that can be reached has it`;
    this.dismiss(new BrokerError('unavailable', reason), ({ deadline }) => deadline <= now);
    this.proceed();
  }

  dismiss(reason: BrokerError, test: (request: Request) => boolean = () => true): void {
    const dismissed: Request[] = [];
    this.waiting.retain((request) => !test(request) || !dismissed.push(request));
    for (const request of dismissed) {
      this.forget(request);
      request.fail(reason);
    }
  }

  private forget({ bytes = 0 }: Request): void {
    if (this.waiting.length === 0) this.routes.lobbies.delete(this);
    this.routes.countWaiting(-OVERHEAD - bytes);
  }

  private find(): Target | undefined {
    const { routes } = this;
    if (this.declaration !== 'stored' && !this.isDeclared()) return undefined;
    if (this.generation === routes.generation) return this.found;
    const place = routes.placeOf(this.log);
    if (place !== this.place) this.found = place?.target(this.resource, this.log);
    this.place = place;
    this.generation = routes.generation;
    return this.found;
  }

  // Nothing may reach a log before its resource is stored, or the next holder would discard it.
  private isDeclared(): boolean {
    if (this.declaration === 'awaited') return false;
    const declared = this.routes.member.declared(this.resource);
    this.declaration = declared ? 'awaited' : 'stored';
    declared?.then(
      () => {
        this.declaration = 'stored';
        this.proceed();
      },
      (error) => {
        this.declaration = 'unknown';
        this.dismiss(BrokerError.from(error));
      },
    );
    return !declared;
  }
}
