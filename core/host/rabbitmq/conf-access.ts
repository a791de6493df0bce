import type { Translation } from './translation.js';
import { choice, flag, secret, text } from './values.js';

const INTERNAL = 'plugins.auth-internal';
const PROTOCOLS = ['amqp', 'stomp', 'mqtt'];

/** The names that a list of flags switches on, as in `loopback_users.guest = true`. */
function chosen(conf: Translation, prefix: string): string[] | undefined {
  const flags = conf.under(prefix);
  if (flags.length === 0) return undefined;
  return flags.filter(([, setting]) => conf.read(setting, flag)).map(([name]) => name);
}

const loopbackUsers = (conf: Translation): string[] | undefined =>
  conf.get('loopback_users', choice({ none: [] })) ?? chosen(conf, 'loopback_users');

function translateAnonymous(conf: Translation): void {
  const username = conf.get('anonymous_login_user', text);
  const password = conf.get('anonymous_login_pass', secret);
  for (const plugin of PROTOCOLS) {
    const path = `plugins.${plugin}.anonymous`;
    if (username === 'none') conf.set(path, false);
    // Whether that user may come from afar is for `loopback_users` to say, as in RabbitMQ.
    else if (username) conf.set(path, { username, password, from: 'anywhere' });
    else conf.set(`${path}.password`, password);
  }
  for (const plugin of ['stomp', 'mqtt']) {
    if (!conf.get(`${plugin}.default_user`, text)) continue;
    conf.set(`plugins.${plugin}.anonymous.from`, 'anywhere');
  }
}

/** Where RabbitMQ would not ask its own users, as with LDAP alone, neither do we. */
function translateBackends(conf: Translation): void {
  // RabbitMQ asks with GET unless it is told otherwise.
  if (conf.get('auth_http.user_path', secret)) conf.set('plugins.auth-http.method', 'get');
  const backends = conf.under('auth_backends').map(([name, setting]) => {
    const given = conf.read(setting, text).replace('rabbit_auth_backend_', '');
    const backend = given === 'cache' ? conf.get('auth_cache.cached_backend', text) : given;
    const known = /^\d+$/.test(name) && /(?:^|_)(internal|http)$/.exec(backend ?? '')?.[1];
    if (!known) conf.ignore(setting, 'a backend is internal or http, and decides alone');
    return known;
  });
  if (backends.includes('http')) conf.set('plugins.auth-http.enabled', true);
  if (backends.length > 0 && !backends.includes('internal')) conf.set(`${INTERNAL}.enabled`, false);
}

/** Comes before the single keys, as those of one protocol go before these. */
export function translateAccess(conf: Translation): void {
  translateAnonymous(conf);
  translateBackends(conf);
  conf.set(`${INTERNAL}.loopbackUsers`, loopbackUsers(conf));
  conf.set(`${INTERNAL}.defaultUser.tags`, chosen(conf, 'default_user_tags'));

  const names = { distinguished_name: 'distinguished-name', common_name: 'common-name' };
  const name = conf.get('ssl_cert_login_from', choice(names));
  conf.set('plugins.amqp.certificateLogin', name);
  for (const plugin of ['stomp', 'mqtt']) {
    if (!conf.get(`${plugin}.ssl_cert_login`, flag)) continue;
    conf.set(`plugins.${plugin}.certificateLogin`, name ?? names.distinguished_name);
  }

  const origins = conf.under('management.cors.allow_origins').flatMap(([, setting]) => {
    const origin = conf.read(setting, text);
    if (origin === '*') conf.ignore(setting, 'each origin must be named');
    return origin === '*' ? [] : origin;
  });
  if (origins.length > 0) conf.set('plugins.management.corsOrigins', origins);
}

/** Comes last, so that nothing lets in whom RabbitMQ would have kept out. */
export function translateRestrictions(conf: Translation): void {
  if (conf.get('mqtt.allow_anonymous', flag) === false) conf.set('plugins.mqtt.anonymous', false);

  const listed = conf.under('auth_mechanisms').map(([, setting]) => setting);
  const mechanisms = listed.map((setting) => conf.read(setting, text).toUpperCase());
  if (listed[0] && !mechanisms.includes('ANONYMOUS')) conf.set('plugins.amqp.anonymous', false);
  if (listed[0] && !mechanisms.includes('PLAIN')) {
    conf.ignore(listed[0], 'a login by password cannot be switched off; clear the passwords');
  }

  const definitions = ['load_definitions', 'definitions.local.path', 'management.load_definitions']
    .map((key) => (conf.get(key, text) === 'none' ? undefined : conf.path(key)))
    .find(Boolean);
  conf.set('definitions', definitions);
  // RabbitMQ makes no guest when it loads definitions, so none must appear here for all to use.
  const open = loopbackUsers(conf)?.includes('guest') === false;
  if (definitions && open && conf.get('default_pass', secret) === undefined) {
    conf.set(`${INTERNAL}.defaultUser`, false);
  }
}
