import { type BrokerError, type PublishOptions, Ring } from 'warrenmq';
import { Header, type QoS } from '../wire/header.js';
import { Reason, Refusal } from '../wire/reasons.js';
import type { Conversation } from './conversation.js';

interface Answer {
  readonly header: number;
  readonly packetId: number;
  reason: number;
  /** No confirm is to come for it, so it waits only for those before it. */
  ready: boolean;
}

/** Turns the broker's confirms into PUBACK and PUBREC, in the order of the messages. */
export class Confirms {
  private readonly answers = new Ring<Answer>();
  private readonly options: PublishOptions = {
    confirm: (error) => this.confirm(error),
    returned: () => {
      this.latest().reason = Reason.noMatchingSubscribers;
    },
  };

  constructor(private readonly conversation: Conversation) {}

  /** A message is about to be published, with the options that this returns. */
  expect(packetId: number, qos: QoS): PublishOptions {
    const header = qos === 1 ? Header.puback : Header.pubrec;
    this.answers.push({ header, packetId, reason: Reason.success, ready: false });
    return this.options;
  }

  /** Answers a QoS 2 message that is safe already. */
  repeat(packetId: number): void {
    this.answers.push({ header: Header.pubrec, packetId, reason: Reason.success, ready: true });
    this.flush();
  }

  /** The latest message was not taken. It throws unless the connection can go on. */
  refuse(error: unknown, qos: QoS): void {
    const { reason } = Refusal.from(error);
    const { disconnectOnUnauthorized } = this.conversation.link.service.options;
    if (reason !== Reason.notAuthorized || disconnectOnUnauthorized) throw error;
    if (qos === 0) return;
    Object.assign(this.latest(), { reason, ready: true });
    this.flush();
  }

  private latest(): Answer {
    return this.answers.at(this.answers.length - 1)!;
  }

  private confirm(error: BrokerError | undefined): void {
    const { link, state } = this.conversation;
    const answer = this.answers.at(0)!;
    answer.ready = true;
    if (error) {
      if (answer.header === Header.pubrec) state.qos2.free(answer.packetId);
      answer.reason = Refusal.from(error).reason;
      // MQTT 3 can say no only by hanging up, after which the client sends the message again.
      if (link.writer.version < 5) link.fail(error);
    } else if (answer.header === Header.pubrec && !state.qos2.inStep && link.open) {
      state.qos2.receive(answer.packetId);
    }
    this.flush();
  }

  private flush(): void {
    const { link } = this.conversation;
    while (this.answers.at(0)?.ready) {
      const { header, packetId, reason } = this.answers.shift()!;
      if (link.open) link.writer.acknowledge(header, packetId, reason);
    }
  }
}
