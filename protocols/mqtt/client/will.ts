import type { Message } from 'warrenmq';
import type { Publication } from '../mapping/compose.js';
import type { Service } from '../service.js';
import type { Connect } from '../wire/connect.js';
import { Refusal } from '../wire/reasons.js';
import type { Conversation } from './conversation.js';

/** The message that a client leaves to be published when its connection is lost. */
export class Will {
  private constructor(
    private readonly service: Service,
    private readonly publication: Publication,
  ) {}

  /** Throws if the will of this CONNECT could never be published. */
  static of({ will }: Connect, service: Service): Will | undefined {
    // Firmware whose will is left blank sends one with an empty topic.
    if (!will?.topic) return undefined;
    const result = new Will(service, will);
    result.compose();
    return result;
  }

  /** Publishes the will, or leaves it with the session, which lasts `expiry` more seconds. */
  async execute(conversation: Conversation, expiry: number): Promise<void> {
    const delay = Math.min(this.publication.properties?.willDelay ?? 0, expiry);
    const { ctx } = this.service;
    try {
      const checking = conversation.topicOwner().check('write', this.publication.topic);
      if (checking) await checking;
      if (delay === 0 && ctx.connections.has(conversation.connection))
        await this.publish(conversation);
      else await this.bequeath(conversation, delay);
    } catch (error) {
      const client = conversation.state.clientId;
      ctx.log.warn({ client }, `the will is dropped: ${Refusal.from(error).message}`);
    }
  }

  private async publish({ connection, state }: Conversation): Promise<void> {
    const keep = (message: Message): void => state.realm.retained.keep(message);
    const routed = this.publication.retain ? keep : undefined;
    await connection.openSession().publish(this.compose(), { routed });
  }

  /** With no connection to publish on, a transaction that never commits applies the permissions. */
  private async bequeath({ session, state }: Conversation, delay: number): Promise<void> {
    const { realm } = state;
    const message = this.compose();
    const trial = session.transaction();
    await trial.publish(message);
    trial.rollback();
    if (delay === 0 || realm.sessions.get(state.clientId) !== state) realm.publishWill(message);
    else if (!state.occupant) state.holdWill(message, realm.monotonicClock.now() + delay * 1000);
  }

  private compose(): Message {
    return this.service.compose(this.publication);
  }
}
