import type { BrokerError } from 'warrenmq';
import { type Frame, Type } from '../link/frames.js';
import type { Link, LinkUser } from '../link/link.js';
import { Inbound } from './inbound.js';
import { Outbound } from './outbound.js';
import type { Epochs, Routes } from './routes.js';

const FOR_INBOUND: readonly number[] = [Type.enqueue, Type.settle, Type.credit, Type.select];

/** All that goes over one link, in both directions. */
export class Forwarder implements LinkUser {
  private readonly outbound: Outbound;
  private readonly inbound: Inbound;
  private readonly answers: Readonly<Record<string, (input: never) => unknown>>;

  /** `own` answers the questions that are not about queues. */
  constructor(
    link: Link,
    routes: Routes,
    own: Readonly<Record<string, (input: never) => unknown>>,
    private readonly whenClosed: (reason: BrokerError) => void,
  ) {
    const inbound = new Inbound(link, routes);
    this.inbound = inbound;
    this.outbound = new Outbound(link, routes);
    this.answers = {
      ...own,
      serving: (logs: Epochs) => routes.set(this.outbound, logs),
      consume: inbound.consume.bind(inbound),
      cancel: inbound.cancel.bind(inbound),
      get: inbound.get.bind(inbound),
      queue: inbound.call.bind(inbound),
    };
  }

  receive(frame: Frame): void {
    if (FOR_INBOUND.includes(frame.type)) this.inbound.receive(frame);
    else this.outbound.receive(frame);
  }

  answer(question: string, input: unknown): unknown {
    return this.answers[question]!(input as never);
  }

  beforeFlush(): void {
    this.outbound.beforeFlush();
    this.inbound.intake.beforeFlush();
  }

  drained(): void {
    this.inbound.drained();
  }

  tick(): void {
    for (const guest of this.inbound.guests.values()) guest.reportActivity();
  }

  closed(reason: BrokerError): void {
    this.outbound.close(reason);
    this.inbound.close();
    this.whenClosed(reason);
  }
}
