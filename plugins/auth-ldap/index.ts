import { DecisionCache, type Plugin } from 'warrenmq';
import { LdapBackend } from './backend.js';
import { Directory } from './directory.js';
import { Evaluator } from './evaluator.js';
import { type Options, options } from './options.js';
import { checkRules, rulesOf } from './rules.js';
import { tlsOptionsOf } from './tls-options.js';

/** Publishers pause while the server is asked again, so that is not done more often. */
const MIN_RECHECK_MS = 15_000;

export default {
  name: 'auth-ldap',
  description: 'Checks logins against an LDAP directory, and takes permissions from its groups',
  options,
  async setup(ctx, settings): Promise<void> {
    if (settings.servers.length === 0) {
      ctx.log.warn('no LDAP servers are configured, so this plugin accepts no login');
      return;
    }
    const rules = rulesOf(settings);
    const groupBase = settings.groupBase ?? settings.lookup?.base;
    await checkRules(rules, groupBase);
    const tlsOptions = await tlsOptionsOf(settings.tls, ctx.node.configDirectory);
    const directory = new Directory(settings, tlsOptions);
    ctx.defer(() => directory.close());
    const cache = new DecisionCache(ctx, {
      ttlMs: settings.cacheTtl,
      maxSize: settings.cacheSize,
      recheckMs: Math.max(settings.cacheTtl, MIN_RECHECK_MS),
    });
    ctx.auth(new LdapBackend(directory, new Evaluator(groupBase), rules, cache, ctx, settings));
  },
} satisfies Plugin<Options>;
