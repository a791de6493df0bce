import type { Plugin } from 'warrenmq';
import { StompConnection } from './connection.js';
import { type Options, options } from './options.js';

export { sentFrameSize } from './frame.js';

export default {
  name: 'stomp',
  description: 'STOMP 1.0, 1.1 and 1.2',
  options,
  setup(ctx, options) {
    ctx.protocol('stomp', {
      port: 61613,
      tlsPort: 61614,
      listen: options,
      accept: (stream, peer) => new StompConnection(ctx, options, stream, peer),
    });
  },
} satisfies Plugin<Options>;
