import type { Plugin } from 'warrenmq';
import { overWebSocket, type WebSocketOptions, webSocketOptions } from '../websocket/index.js';

export default {
  name: 'web-mqtt',
  description: 'MQTT over WebSocket',
  needs: ['mqtt', 'websocket'],
  options: webSocketOptions,
  setup(ctx, options) {
    const endpoint = overWebSocket(ctx, options, {
      protocol: 'mqtt',
      subprotocols: ['mqtt', 'mqttv3.1'],
      // MQTT's messages are binary, and need not start or end where its packets do.
      framing: (send) => (bytes) => send(bytes, true),
    });
    ctx.protocol('web-mqtt', { port: 15675, tlsPort: 15676, ...endpoint });
  },
} satisfies Plugin<WebSocketOptions>;
