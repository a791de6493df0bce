import type { Plugin } from 'warrenmq';
import { openAccounts } from './accounts.js';
import { InternalBackend } from './backend.js';
import { limitCommands } from './commands/limits.js';
import { permissionCommands } from './commands/permissions.js';
import { userCommands } from './commands/users.js';
import { Directory } from './directory.js';
import { type Options, options } from './options.js';
import { hashPassword } from './passwords.js';

export default {
  name: 'auth-internal',
  description: "Users, passwords and permissions, kept in the broker's storage",
  options,
  async setup(ctx, options) {
    const directory = new Directory(ctx, await openAccounts(ctx, options), options.passwords);
    ctx.state('users', (name) => directory.follow(name));
    const backend = new InternalBackend(directory);
    ctx.auth(backend);
    const commands = {
      ...userCommands(directory, backend.users),
      ...limitCommands(backend.users),
      ...permissionCommands(backend.users, () => [...ctx.vhosts].map(({ name }) => name)),
    };
    for (const [name, command] of Object.entries(commands)) ctx.command(name, command);
    ctx.route('GET /auth/hash_password/:password', {
      tag: 'administrator',
      handle: ({ params }) => ({ ok: hashPassword(params.password!, 'sha256') }),
    });
    ctx.on('topology', (change) => {
      if (change.action !== 'deleted' || change.kind !== 'vhost' || change.remote) return;
      directory.forgetVhost(change.subject.name);
    });
  },
} satisfies Plugin<Options>;
