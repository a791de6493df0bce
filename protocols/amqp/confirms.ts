import type { BrokerError, Logger } from 'warrenmq';
import type { FrameWriter } from './frame-writer.js';
import { ACK, NACK } from './methods.js';

/** Numbers a channel's publishes, and acknowledges a run of them in one frame. */
export class Confirms {
  /** The number of the last publish that the kernel has confirmed or refused. */
  private decided = 0;
  private sent = 0;
  private ended = false;

  constructor(
    private readonly channel: number,
    private readonly writer: FrameWriter,
    private readonly log: Logger,
  ) {}

  /** The session reports in the order of publishing, so counting its calls gives the number. */
  readonly confirm = (error?: BrokerError): void => {
    if (this.ended) return;
    if (!error) {
      if (this.decided++ === this.sent) this.writer.defer(this);
      return;
    }
    this.flush();
    this.sent = ++this.decided;
    this.writer.confirm(this.channel, NACK, this.sent, false);
    this.log.debug({ channel: this.channel }, `a message was nacked: ${error.message}`);
  };

  flush(): void {
    const run = this.decided - this.sent;
    if (run === 0) return;
    this.sent = this.decided;
    this.writer.confirm(this.channel, ACK, this.sent, run > 1);
  }

  /** Sends what is decided. Nothing may follow, as the channel's number can be used again. */
  end(): void {
    this.flush();
    this.ended = true;
  }
}
