import { type BrokerError, Message, Receipt } from 'warrenmq';
import { type Frame, Type } from '../link/frames.js';
import { encodeError } from '../link/json.js';
import type { Link } from '../link/link.js';
import { OVERHEAD } from './outbound.js';
import type { Target } from './place.js';
import type { Routes } from './routes.js';

/** A message that has come through this many exchanges on other nodes is going round a cycle. */
const MOST_HOPS = 16;
/** Room is reported once there is this much more of it. */
const REPORT_BYTES = 256 * 1024;

/** Enqueues what another node forwards, and confirms it in runs. */
export class Intake {
  private address = '';
  private target: Target | undefined;
  private generation = -1;
  private message: Message | undefined;
  private received = 0;
  private reported = 0;
  private strained = false;
  private runStart = 0;
  private runLength = 0;
  private runError: BrokerError | undefined;

  constructor(
    private readonly link: Link,
    private readonly routes: Routes,
    private readonly find: (address: string) => Target | undefined,
  ) {}

  select(address: string): void {
    this.address = address;
    this.generation = -1;
  }

  enqueue({ a: number, b: hops, data, start, end }: Frame): void {
    const { routes } = this;
    if (end > start) this.message = Message.decode(data, start, end);
    this.received += OVERHEAD + end - start;
    const receipt = number ? new Receipt(({ error }) => this.decide(number, error)) : undefined;
    try {
      if (this.generation !== routes.generation) this.target = this.find(this.address);
      this.generation = routes.generation;
      routes.hops = hops + 1;
      if (hops < MOST_HOPS) this.target?.enqueue(this.message!, receipt);
    } catch (error) {
      receipt?.refuse(error as BrokerError);
    } finally {
      routes.hops = 0;
    }
    receipt?.release();
    this.link.outbox.schedule();
  }

  beforeFlush(): void {
    this.endRun();
    if (this.strained || this.received - this.reported < REPORT_BYTES) return;
    const { strain } = this.routes.member;
    if (strain) {
      this.strained = true;
      void strain.then(() => {
        this.strained = false;
        this.link.outbox.schedule();
      });
      return;
    }
    this.reported = this.received;
    this.link.send(Type.taken, this.reported);
  }

  private decide(number: number, error: BrokerError | undefined): void {
    if (number !== this.runStart + this.runLength || error !== this.runError) {
      this.endRun();
      this.runStart = number;
      this.runError = error;
    }
    this.runLength++;
    this.link.outbox.schedule();
  }

  private endRun(): void {
    const { runStart, runLength, runError } = this;
    if (runLength === 0) return;
    this.link.send(Type.confirm, runStart, runLength, 0, runError && encodeError(runError));
    this.runStart += runLength;
    this.runLength = 0;
  }
}
