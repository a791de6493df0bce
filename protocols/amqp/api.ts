// The encoding of AMQP 0-9-1 for a client of it, and the transport that it shares with AMQP 1.0.
export {
  BaseTransport,
  type BaseTransportEvents,
  type TransportContext,
} from './base-transport.js';
export { FrameReader, type FrameSink } from './frame-reader.js';
export { FrameWriter } from './frame-writer.js';
export { CONTENT_HEAD, HEADER, HEARTBEAT, METHOD } from './frames.js';
export { decodeMethod, readLongLong } from './method-codec.js';
export {
  ACK,
  DELIVER,
  type Fields,
  GET_OK,
  type Method,
  type MethodName,
  RETURN,
} from './methods.js';
export { FRAME_MIN } from './options.js';
export { realTime } from './real-time.js';
