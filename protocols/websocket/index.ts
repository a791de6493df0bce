import type { Plugin } from 'warrenmq';

export { type Carried, overWebSocket } from './endpoint.js';
export type { Framing } from './message-stream.js';
export { type WebSocketOptions, webSocketOptions } from './options.js';

/** It opens no port itself: a plugin that needs it passes `overWebSocket` to `ctx.protocol`. */
export default {
  name: 'websocket',
  description: 'Carries other protocols over WebSocket',
  setup() {},
} satisfies Plugin;
