import type { Channels } from './channels.js';
import type { ContentAssembler } from './content.js';
import { AmqpError } from './errors.js';
import type { FrameSink } from './frame-reader.js';
import { BODY, HEADER, HEARTBEAT, METHOD } from './frames.js';
import type { Intake } from './intake.js';
import { decodeMethod } from './method-codec.js';
import type { Method } from './methods.js';
import type { WholePublish } from './whole-publish.js';

/** Hands each frame to the connection or to its channels, and refuses one that is out of place. */
export class FrameDispatch implements FrameSink {
  /** Set only while the connection is open. Once it closes, their frames are dropped. */
  channels: Channels | undefined = undefined;
  /** During the handshake, a frame for a channel is a mistake. */
  premature = false;

  /** `control` takes the methods of channel 0. */
  constructor(
    private readonly intake: Intake,
    private readonly nesting: number,
    private readonly control: (method: Method) => void,
  ) {}

  get paused(): boolean {
    return this.intake.paused;
  }

  get receiver(): ContentAssembler | undefined {
    return this.channels?.receiver;
  }

  frame(type: number, channel: number, data: Buffer, start: number, end: number): void {
    if (type === HEARTBEAT && channel === 0) return;
    if (type === HEARTBEAT || (type === HEADER && channel === 0)) throw misplaced(type, channel);
    if (type !== METHOD && type !== HEADER)
      throw new AmqpError('FRAME_ERROR', `type ${type}: unknown_frame`);
    if (type === METHOD && end - start < 4)
      throw new AmqpError('FRAME_ERROR', 'a method frame is cut short');
    if (channel === 0) this.control(decodeMethod(data, start, end, this.nesting));
    else if (this.channels) this.channels.frame(type, channel, data, start, end);
    else if (this.premature) throw misplaced(type, channel);
  }

  bodyStart(channel: number, size: number): void {
    if (channel === 0 || this.premature) throw misplaced(BODY, channel);
    this.channels?.bodyStart(channel, size);
  }

  bodyBytes(data: Buffer, start: number, end: number): void {
    this.receiver?.bodyBytes(data, start, end);
  }

  bodyEnd(): void {
    this.receiver?.bodyEnd();
  }

  wholePublish(channel: number, data: Buffer, whole: WholePublish): boolean {
    return this.channels?.wholePublish(channel, data, whole) ?? false;
  }
}

function misplaced(type: number, channel: number): AmqpError {
  return new AmqpError('UNEXPECTED_FRAME', `type ${type} on channel ${channel}`);
}
