import { invalid } from './errors.js';
import { Message } from './message.js';
import type { Properties } from './properties.js';

/** A binding that a key matches is one step. These take about a tenth of a second. */
const MAX_STEPS = 10_000_000;
const STEPS_PER_KEY = 10;

/**
 * A message as a router is shown it under one of its keys. The keys and the headers, which list them
 * too, are decoded once for all views. Otherwise the work would grow with the square of the keys.
 */
class KeyedView extends Message {
  constructor(
    private readonly message: Message,
    private readonly key: string,
    private readonly keys: readonly string[],
  ) {
    const { data, start, keyEnd, propertiesStart, bodyStart, end } = message;
    super(data, start, keyEnd, propertiesStart, bodyStart, end);
  }

  override get routingKey(): string {
    return this.key;
  }

  override get copyKeys(): readonly string[] {
    return this.keys;
  }

  override get properties(): Properties {
    return this.message.properties;
  }
}

/**
 * The further routing keys of one message. Each is tried at every exchange on the way, and may match
 * all of its bindings. So the work is keys times bindings, and needs a limit.
 */
export class CopyKeys {
  /** The message under its own routing key, as routers are shown it. */
  readonly own: Message;
  /** The same under each further key. */
  readonly views: readonly Message[];
  private steps: number;

  /** The versions that routers make of a message share one limit, so pass the `earlier` one. */
  constructor(
    readonly message: Message,
    readonly keys: readonly string[],
    earlier?: CopyKeys,
  ) {
    this.steps = earlier?.steps ?? 0;
    this.own = keys.length > 0 ? new KeyedView(message, message.routingKey, keys) : message;
    this.views = keys.map((key) => new KeyedView(message, key, keys));
  }

  /** One key has been routed at one exchange, and has matched this many bindings. */
  countSteps(matches: number): void {
    this.steps += STEPS_PER_KEY + matches;
    if (this.steps <= MAX_STEPS) return;
    throw invalid(
      `${this.views.length} keys in CC and BCC take more than the limit of ${MAX_STEPS} ` +
        'steps to route; spread them over several messages',
    );
  }
}
