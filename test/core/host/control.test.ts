import { createServer } from 'node:net';
import { expect, onTestFinished, test } from 'vitest';
import { Attachment, attachedBytes } from '../../../core/admin/attachment.js';
import { askNode, createControlServer } from '../../../core/host/control/control.js';
import { holdDataDirectory } from '../../../core/host/data-directory.js';
import { scratchDirectory } from '../../support/broker.js';

async function ask(server) {
  const data = scratchDirectory();
  onTestFinished(await holdDataDirectory(data, server));
  return askNode(data, { ask: 'command', argv: [] });
}

test.each([0, 300_000])('an attachment of %i bytes arrives, by socket or as JSON', async (size) => {
  const bytes = Buffer.alloc(size, Buffer.of(10, 0, 255));
  const sent = { text: 'two\nlines', attachment: new Attachment(bytes) };
  const { result } = await ask(createControlServer(async () => sent));
  for (const received of [result, JSON.parse(JSON.stringify(sent))]) {
    expect(received.text).toBe(sent.text);
    expect(attachedBytes(received).equals(bytes)).toBe(true);
  }
});

test.each([
  '',
  '{"result":{"rows":[',
  '{"result":{},"attachedBytes":4}',
  '{"result":{},"attachedBytes":4}\nabc',
])('a node that dies after it has sent %j is unavailable', async (start) => {
  const server = createServer((socket) => socket.once('data', () => socket.end(start)));
  await expect(ask(server)).rejects.toMatchObject({
    code: 'unavailable',
    message: 'the node stopped before it answered',
  });
});
