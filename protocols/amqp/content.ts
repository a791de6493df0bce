import { type Admission, assertMessageSize, copyBytes, type Limits, Message } from 'warrenmq';
import type { BodyAdmissions } from './body-admissions.js';
import { AmqpError } from './errors.js';
import { CONTENT_HEAD, readLong } from './frames.js';
import { undecodable } from './method-codec.js';
import { BASIC, PUBLISH } from './methods.js';
import type { Options } from './options.js';
import type { WholePublish } from './whole-publish.js';

export interface ContentSink {
  published(message: Message, mandatory: boolean): void;
  /** The message will not be published. Its remaining frames are read and dropped. */
  refused(error: unknown): void;
  /** Calls back once the messages so far have been published. */
  afterPublishing(done: () => void): void;
}

const MANDATORY = 1;
const IMMEDIATE = 2;
/** A body larger than this needs admission, and counts against `unfinishedBytes`. */
const LARGE_BODY = 128 * 1024;
const EXPECTED = {
  method: 'expected method frame, got non method frame instead',
  header: 'expected content header for class 60, got non content header frame instead',
  body: 'expected content body, got non content body frame instead',
};

/** The limits on what one connection publishes, and its count of unfinished large bodies. */
export class ContentLimits {
  readonly tableNesting: number;
  private readonly maxUnfinishedBytes: number;
  private unfinishedBytes = 0;

  constructor(
    private readonly limits: Limits,
    options: Pick<Options, 'tableNesting' | 'unfinishedBytes'>,
    readonly admissions: BodyAdmissions,
  ) {
    this.tableNesting = options.tableNesting;
    this.maxUnfinishedBytes = options.unfinishedBytes;
  }

  get messageSize(): number {
    return this.limits.messageSize;
  }

  /**
   * Admits a body or throws, and returns the bytes to `release` later. A content header allocates
   * its whole body, so without this count a few bytes could claim a lot of memory.
   */
  reserve(size: number): number {
    assertMessageSize(size, this.limits);
    if (size <= LARGE_BODY) return 0;
    const limit = this.maxUnfinishedBytes;
    if (this.unfinishedBytes > 0 && this.unfinishedBytes + size > limit) {
      const reason = `unfinished messages would hold more than the limit of ${limit} bytes`;
      throw new AmqpError('PRECONDITION_FAILED', `${reason}; send fewer large ones at a time`);
    }
    this.unfinishedBytes += size;
    return size;
  }

  release(bytes: number): void {
    this.unfinishedBytes -= bytes;
  }
}

/** Puts a channel's `basic.publish`, header frame and body frames together into a message. */
export class ContentAssembler {
  expects: 'method' | 'header' | 'body' = 'method';
  /** The chunk that holds the exchange and the routing key, until the header has come. */
  private route: Buffer | undefined;
  private routeAt = 0;
  private flags = 0;
  private message: Message | undefined;
  private missing = 0;
  private reserved = 0;
  private admission: Admission | undefined;
  /** Makes the message of a body that had to wait for admission, when its first frame comes. */
  private allocate: (() => Message) | undefined;

  constructor(
    private readonly sink: ContentSink,
    private readonly limits: ContentLimits,
  ) {}

  /** Returns false, and does nothing, if the frames must go one by one to get their error. */
  whole(data: Buffer, whole: WholePublish): boolean {
    const { flags, bodyStart, bodyEnd } = whole;
    const { limits } = this;
    if (this.expects !== 'method' || flags & IMMEDIATE) return false;
    if (bodyEnd - bodyStart > limits.messageSize) return false;
    const message = whole.toMessage(data, limits.tableNesting);
    this.sink.published(message, (flags & MANDATORY) !== 0);
    return true;
  }

  publish(data: Buffer, start: number, end: number): void {
    const routeAt = start + 6;
    const keyAt = routeAt + 1 + data[routeAt]!;
    if (keyAt + data[keyAt]! + 2 !== end) throw undecodable(PUBLISH);
    this.route = data;
    this.routeAt = routeAt;
    this.flags = data[end - 1]!;
    this.expects = 'header';
  }

  header(data: Buffer, start: number, end: number): void {
    if (this.expects !== 'header') throw this.unexpected();
    if (end - start < CONTENT_HEAD + 2)
      throw new AmqpError('FRAME_ERROR', 'a content header is cut short');
    const classId = (data[start]! << 8) | data[start + 1]!;
    if (classId !== BASIC) {
      const reason = `expected content header for class 60, got one for class ${classId} instead`;
      throw new AmqpError('UNEXPECTED_FRAME', reason, PUBLISH);
    }
    if (this.flags & IMMEDIATE) throw new AmqpError('NOT_IMPLEMENTED', 'immediate=true', PUBLISH);
    const size = readLong(data, start + 4) * 2 ** 32 + readLong(data, start + 8);
    const { route, routeAt } = this;
    // Set the state first: a refusal may close the channel at once, which resets it.
    this.route = undefined;
    this.missing = size;
    this.expects = 'body';
    if (this.admit(size)) {
      const from = start + CONTENT_HEAD;
      const nesting = this.limits.tableNesting;
      const allocate = (): Message =>
        Message.fromWire(route!, routeAt, data, from, end, size, nesting);
      if (this.admission?.waiting) this.allocate = allocate;
      else this.message = allocate();
    }
    this.bodyEnd();
  }

  bodyStart(size: number): void {
    if (this.expects !== 'body') throw this.unexpected();
    this.message ??= this.allocate?.();
    if (size <= this.missing) return;
    const reason = 'the body is longer than its content header says';
    throw new AmqpError('FRAME_ERROR', reason, PUBLISH);
  }

  bodyBytes(data: Buffer, start: number, end: number): void {
    const { message } = this;
    if (message) copyBytes(data, start, end, message.data, message.end - this.missing);
    this.missing -= end - start;
  }

  /** Where the next `size` bytes belong, for a caller that puts them there itself. */
  bodySpace(size: number): Buffer | undefined {
    const { message, missing } = this;
    return message?.data.subarray(message.end - missing, message.end - missing + size);
  }

  bodyFilled(size: number): void {
    this.missing -= size;
  }

  bodyEnd(): void {
    if (this.missing > 0 || this.expects !== 'body') return;
    const { message, admission } = this;
    this.clear();
    if (message) this.sink.published(message, (this.flags & MANDATORY) !== 0);
    if (admission) this.sink.afterPublishing(() => admission.end());
  }

  /** Drops the message that has begun. */
  reset(): void {
    this.admission?.end();
    this.clear();
  }

  /** The error for a frame other than the one that `expects` names. */
  unexpected(): AmqpError {
    const { expects } = this;
    return new AmqpError('UNEXPECTED_FRAME', EXPECTED[expects], expects === 'method' ? 0 : PUBLISH);
  }

  private clear(): void {
    if (this.admission) this.limits.admissions.finish(this.admission);
    this.expects = 'method';
    this.route = this.message = this.admission = this.allocate = undefined;
    this.limits.release(this.reserved);
    this.reserved = 0;
  }

  private admit(size: number): boolean {
    try {
      this.reserved = this.limits.reserve(size);
      if (this.reserved > 0) this.admission = this.limits.admissions.begin(size);
      return true;
    } catch (error) {
      this.sink.refused(error);
      return false;
    }
  }
}
