import type { Plugin } from 'warrenmq';
import { forgetVhost, openAccounts } from './accounts.js';
import { InternalBackend } from './backend.js';
import { Directory } from './directory.js';
import { type Options, options } from './options.js';

export default {
  name: 'auth-internal',
  description: "Users, passwords and permissions, kept in the broker's storage",
  options,
  setup(ctx, options) {
    const accounts = openAccounts(ctx, options);
    ctx.auth(new InternalBackend(new Directory(ctx, accounts), options.loopbackUsers));
    ctx.on('topology', ({ action, kind, subject }) => {
      if (action === 'deleted' && kind === 'vhost') forgetVhost(accounts, subject.name);
    });
  },
} satisfies Plugin<Options>;
