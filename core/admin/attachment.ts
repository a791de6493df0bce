import type { CommandResult } from '../contracts/index.js';

/**
 * Bytes that go with the result of a command. The control socket sends them as they are, as JSON
 * would double what a backup costs the node. Over HTTP they are base64.
 */
export class Attachment {
  constructor(readonly bytes: Buffer) {}

  toJSON(): string {
    return this.bytes.toString('base64');
  }
}

export interface ResultWithAttachment extends CommandResult {
  readonly attachment?: Attachment | string;
}

export function attachedBytes({ attachment = '' }: ResultWithAttachment): Buffer {
  return attachment instanceof Attachment ? attachment.bytes : Buffer.from(attachment, 'base64');
}
