import { createServer, type Server, type Socket } from 'node:net';
import { pipeline } from 'node:stream/promises';
import { setImmediate as nextTurn } from 'node:timers/promises';
import { Attachment, type ResultWithAttachment } from '../../admin/attachment.js';
import { decodeJson, encodeJson } from '../../collections/json.js';
import { jsonPieces } from '../../collections/json-pieces.js';
import { BrokerError, type ErrorCode } from '../../message/errors.js';
import type { PluginChange } from '../assembly/plugin-switch.js';
import { reachHolder } from '../data-directory.js';

/** What the command line asks of a running node, as one line of JSON. */
export type ControlRequest =
  | { readonly ask: 'command'; readonly argv: readonly string[] }
  | { readonly ask: 'plugins' }
  | { readonly ask: 'reload'; readonly plugin: string }
  | { readonly ask: 'switch'; readonly change: PluginChange };

/** JSON without a line break. If the result has an attachment, a line break and its bytes follow. */
type Reply =
  { result: unknown; attachedBytes?: number } | { error: { code: ErrorCode; message: string } };

function* encodeReply(reply: Reply): Generator<string | Buffer> {
  const { attachment, ...result }: ResultWithAttachment = Object(Object(reply).result);
  if (attachment instanceof Attachment) {
    yield `${encodeJson({ result, attachedBytes: attachment.bytes.length })}\n`;
    yield attachment.bytes;
  } else yield* jsonPieces(reply);
}

/** Throws if the bytes are cut short. */
function decodeReply(bytes: Buffer): Reply {
  const end = bytes.indexOf('\n');
  const reply = decodeJson(bytes.toString('utf8', 0, end < 0 ? undefined : end)) as Reply;
  if (!('attachedBytes' in reply)) return reply;
  const attachment = new Attachment(bytes.subarray(end + 1));
  if (end < 0 || attachment.bytes.length !== reply.attachedBytes) {
    throw new Error('the attachment is cut short');
  }
  return { result: { ...Object(reply.result), attachment } };
}

/** If the caller reads quickly, no write waits, and a long reply would stall other clients. */
async function* inTurns<Piece>(pieces: Iterable<Piece>): AsyncGenerator<Piece> {
  for (const piece of pieces) yield nextTurn(piece);
}

export function createControlServer(answer: (request: ControlRequest) => Promise<unknown>): Server {
  const serve = async (socket: Socket, request: string): Promise<void> => {
    let reply: Reply;
    try {
      reply = { result: await answer(JSON.parse(request)) };
    } catch (thrown) {
      const { code, message } = BrokerError.from(thrown);
      reply = { error: { code, message } };
    }
    // A caller that has gone needs no answer.
    await pipeline(inTurns(encodeReply(reply)), socket).catch(() => {});
    socket.destroy();
  };
  return createServer({ allowHalfOpen: true }, (socket) => {
    let request = '';
    // A caller that never finishes its request must not keep the node from stopping.
    socket.setTimeout(5000, () => socket.destroy());
    socket.setEncoding('utf8').on('error', () => {});
    const read = (part: string): void => {
      request += part;
      if (part.endsWith('\n')) finish();
    };
    const finish = (): void => {
      void serve(socket.off('data', read).off('end', finish).setTimeout(0), request);
    };
    socket.on('data', read).on('end', finish);
  });
}

/** Asks the node that holds a data directory. Resolves with `undefined` if none is running. */
export async function askNode<Result>(
  data: string,
  request: ControlRequest,
): Promise<{ result: Result } | undefined> {
  const socket = await reachHolder(data);
  if (!socket) return undefined;
  socket.write(`${JSON.stringify(request)}\n`);
  // A node that runs on through an upgrade waits for the end. A named pipe cannot be half closed.
  if (process.platform !== 'win32') socket.end();
  const reply = await socket
    .toArray()
    .then((chunks) => decodeReply(Buffer.concat(chunks)))
    .catch((cause) => {
      throw new BrokerError('unavailable', 'the node stopped before it answered', { cause });
    });
  if ('error' in reply) throw new BrokerError(reply.error.code, reply.error.message);
  return reply as { result: Result };
}
