import { Message, type Services } from 'warrenmq';
import { keyOf, propertiesOf, routingKeysOf, type TraceEvent } from './events.js';

const EXCHANGE = 'amq.rabbitmq.trace';
/** An annotation, as the name of the exchange does not survive dead-lettering. */
const MARK = 'trace-copy';

export function isTrace(message: Message): boolean {
  return message.annotations[MARK] === true;
}

/** Publishes a copy of what clients publish and receive, as RabbitMQ's firehose does. */
export class Firehose {
  private pending: TraceEvent[] = [];

  constructor(private readonly ctx: Pick<Services, 'log' | 'node'>) {}

  observe(event: TraceEvent): void {
    if (event.type !== 'published' && event.type !== 'delivered') return;
    // Published from within a hook, a copy could overtake the delivery that it reports.
    if (this.pending.push(event) === 1) queueMicrotask(() => this.flush());
  }

  private flush(): void {
    const { pending } = this;
    this.pending = [];
    for (const event of pending) {
      const [binding] = event.vhost.exchanges.get(EXCHANGE)?.bindings ?? [];
      try {
        if (binding) event.vhost.publish(this.copyOf(event));
      } catch (err) {
        this.ctx.log.debug({ err }, 'a message cannot be traced');
      }
    }
  }

  private copyOf(event: TraceEvent): Message {
    const { message, session, redelivered } = event;
    const headers = {
      exchange_name: message.exchange,
      routing_keys: routingKeysOf(message),
      properties: propertiesOf(message),
      node: this.ctx.node.name,
      vhost: event.vhost.name,
      connection: session?.connection.name,
      channel: session?.number,
      user: session?.connection.user.name,
      routed_queues: event.routedQueues,
      redelivered: redelivered === undefined ? undefined : Number(redelivered),
    };
    return Message.create({
      exchange: EXCHANGE,
      routingKey: keyOf(event),
      properties: { headers },
      annotations: { [MARK]: true },
      body: message.body,
    });
  }
}
