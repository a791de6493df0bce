import type { Plugin } from 'warrenmq';
import { traceCommands } from './commands.js';
import { options, type TracingOptions } from './options.js';
import { Tracer } from './tracer.js';
import { addWeb } from './web.js';

export default {
  name: 'tracing',
  description: "RabbitMQ's firehose, trace files, and the life of each message",
  needs: ['exchange-topic'],
  options,
  setup(ctx, settings): void {
    const tracer = new Tracer(ctx, settings);
    ctx.defer(() => tracer.close());
    ctx.vhostSwitch('tracing', {
      isOn: (vhost) => tracer.hasFirehose(vhost),
      set: (vhost, on) => tracer.switchFirehose(vhost, on),
    });
    const commands = traceCommands(tracer, ctx.vhosts);
    for (const [name, command] of Object.entries(commands)) ctx.command(name, command);
    addWeb(ctx, tracer);
  },
} satisfies Plugin<TracingOptions>;
