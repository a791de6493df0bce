import { BrokerError, type Fetched } from 'warrenmq';
import { type Frame, Type } from '../link/frames.js';
import type { Link } from '../link/link.js';
import { Guest } from './guest.js';
import { Intake } from './intake.js';
import { OUTCOMES } from './outbound.js';
import { type Method, MOVED, type Target } from './place.js';
import type { ConsumerTerms } from './remote-feed.js';
import type { Routes } from './routes.js';
import type { Token } from './subscription.js';

/** The queues of this node, as another uses them over a link. */
export class Inbound {
  readonly guests = new Map<number, Guest>();
  /** The guests that wait for the link to drain. */
  starved = new Set<Guest>();
  readonly intake: Intake;
  /** The deliveries that the other node has yet to settle, by the numbers that it has for them. */
  private readonly lent = new Map<number, Token>();
  private lastLent = 0;

  constructor(
    readonly link: Link,
    private readonly routes: Routes,
  ) {
    this.intake = new Intake(link, routes, (address) => this.find(address));
  }

  lend(target: Target, inner: unknown): number {
    this.lent.set(++this.lastLent, { target, inner });
    return this.lastLent;
  }

  receive(frame: Frame): void {
    const { type, a, b, c } = frame;
    if (type === Type.enqueue) this.intake.enqueue(frame);
    else if (type === Type.select) this.intake.select(frame.text);
    else if (type === Type.credit) this.guests.get(a)?.allow(b, c);
    else if (type === Type.settle) {
      const { target, inner } = this.lent.get(a)!;
      this.lent.delete(a);
      target.settle(inner, OUTCOMES[b]!);
    }
  }

  async consume(terms: ConsumerTerms): Promise<void> {
    const guest = new Guest(this, this.require(terms.address), terms);
    this.guests.set(guest.id, guest);
    try {
      await guest.feed.started;
    } catch (error) {
      this.guests.delete(guest.id);
      throw error;
    }
    guest.reportActivity();
  }

  async cancel(id: number): Promise<void> {
    const guest = this.guests.get(id);
    this.guests.delete(id);
    await guest?.feed.cancel();
  }

  async get({ address, noAck }: { address: string; noAck: boolean }): Promise<Fetched | undefined> {
    const target = this.require(address);
    const fetched = await target.get(noAck);
    if (!fetched || noAck) return fetched && { ...fetched, token: 0 };
    if (this.link.failure) target.settle(fetched.token, 'release');
    return { ...fetched, token: this.lend(target, fetched.token) };
  }

  call(asked: { address: string; method: Method; args: unknown[] }): Promise<unknown> {
    return this.require(asked.address).call(asked.method, asked.args);
  }

  drained(): void {
    const { starved } = this;
    this.starved = new Set();
    for (const { feed } of starved) feed.wake();
  }

  close(): void {
    for (const { target, inner } of this.lent.values()) target.settle(inner, 'release');
    this.lent.clear();
    for (const id of this.guests.keys()) this.cancel(id).catch(() => {});
  }

  /** The target at an address, or none if it has been deleted. */
  private find(address: string): Target | undefined {
    const [id, log] = address.split(' ') as [string, string];
    const resource = this.routes.member.resource(id);
    const holding = this.routes.holdings.get(log);
    if (resource && !holding) throw MOVED;
    return resource && holding!.target(resource);
  }

  private require(address: string): Target {
    const target = this.find(address);
    if (target) return target;
    throw new BrokerError('not-found', 'the queue has been deleted');
  }
}
