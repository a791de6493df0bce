import type { PluginContext, Timer } from 'warrenmq';
import { FatalError } from './errors.js';
import { integerOf } from './header-values.js';
import { Watchdog } from './watchdog.js';

const SHORTEST = 1000;

/** How often the broker sends and expects heart-beats, in milliseconds. 0 is never. */
export function negotiateHeartbeat(header = '0,0'): [send: number, expect: number] {
  const [offered, wanted, ...rest] = header.split(',').map(integerOf);
  if (offered === undefined || wanted === undefined || rest.length > 0) {
    throw new FatalError('Bad CONNECT', `'${header}' is not a valid heart-beat header`);
  }
  const agreed = (interval: number): number => (interval > 0 ? Math.max(interval, SHORTEST) : 0);
  return [agreed(wanted), agreed(offered)];
}

interface LivenessEvents {
  /** It is time to send a heart-beat. */
  beat(): void;
  /** The client is too slow, for this reason; or, with none, is taken for dead. */
  expired(error?: FatalError): void;
}

/** The deadlines of a connection: for its login, for a frame that has begun, and heart-beats. */
export class Liveness {
  private readonly login: Timer;
  private readonly stall: Watchdog;
  private sending: Watchdog | undefined;
  private receiving: Watchdog | undefined;

  constructor(
    private readonly ctx: PluginContext,
    private readonly events: LivenessEvents,
  ) {
    const clock = ctx.monotonicClock;
    const timeout = ctx.node.limits.handshakeTimeout;
    const expire = (what: string) => (): void =>
      events.expired(new FatalError('Timeout', `${what} within ${timeout} ms`));
    this.login = clock.at(clock.now() + timeout, expire('No login was completed'));
    this.stall = new Watchdog(clock, timeout, expire('No more of the frame arrived'));
  }

  loggedIn(send: number, expect: number): void {
    const { ctx, events } = this;
    this.login.cancel();
    // Looking twice in each interval keeps every gap within it.
    if (send)
      this.sending = new Watchdog(ctx.monotonicClock, send / 2, () => events.beat()).start();
    if (expect)
      this.receiving = new Watchdog(ctx.monotonicClock, expect, () => events.expired(), 2);
  }

  sent(): void {
    this.sending?.feed();
  }

  /** Bytes have arrived, and the broker listens for more. */
  heard(midFrame: boolean): void {
    this.receiving?.start().feed();
    if (midFrame) this.stall.start().feed();
    else this.stall.stop();
  }

  /** The broker has stopped reading, so the client is not to blame for the silence. */
  deaf(): void {
    this.receiving?.stop();
    this.stall.stop();
  }

  stop(): void {
    this.deaf();
    this.login.cancel();
    this.sending?.stop();
  }
}
