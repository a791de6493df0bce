import type { Message, Session } from 'warrenmq';
import type { Publication } from '../mapping/compose.js';
import type { Service } from '../service.js';
import type { MqttSession } from '../state/session.js';
import type { Connect } from '../wire/control.js';

/** The message that a client leaves to be published when its connection is lost. */
export class Will {
  private constructor(
    private readonly service: Service,
    private readonly publication: Publication,
  ) {}

  /** Throws if the will of this CONNECT could never be published. */
  static of({ will, willProperties }: Connect, service: Service): Will | undefined {
    if (!will) return undefined;
    const { topic, qos = 0, retain = false } = will;
    const payload = will.payload as Buffer;
    const result = new Will(service, { topic, qos, retain, payload, properties: willProperties });
    result.compose();
    return result;
  }

  /** Publishes the will, or leaves it with the session, which lasts `expiry` more seconds. */
  async execute(session: Session, state: MqttSession, expiry: number): Promise<void> {
    const { realm } = state;
    const { retain, properties } = this.publication;
    const message = this.compose();
    const delay = Math.min(properties?.willDelay ?? 0, expiry);
    if (delay === 0 && session.connection.sessions.has(session)) {
      const routed = retain ? (final: Message) => realm.retained.keep(final) : undefined;
      return session.publish(message, { routed });
    }
    // With no session to publish in, a transaction that never commits applies the permissions.
    const trial = session.transaction();
    await trial.publish(message);
    trial.rollback();
    if (delay === 0 || realm.sessions.get(state.clientId) !== state) realm.publishWill(message);
    else if (!state.occupant) state.holdWill(message, this.service.now() + delay * 1000);
  }

  private compose(): Message {
    return this.service.compose(this.publication);
  }
}
