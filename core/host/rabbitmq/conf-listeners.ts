import { tlsOptions } from './conf-tls.js';
import type { Translation } from './translation.js';
import { address, choice, flag, port, text } from './values.js';

const none = choice({ none: true });

/** RabbitMQ takes any number of listeners of a kind, and a plugin of ours has one. */
function listener(conf: Translation, prefix: string): { host?: string; port: number } | undefined {
  const [first, ...others] = conf.under(prefix);
  for (const other of others) {
    conf.ignore(other, `there is one such listener, ${first!.key}; the address :: takes IPv4 too`);
  }
  return first && conf.read(first, address);
}

/** A TLS listener with no address of its own goes by the plain one's, which errs on the safe side. */
export function translateListeners(conf: Translation): void {
  const used = new Set<string>();
  for (const [prefix, plugin] of [
    ['', 'amqp'],
    ['stomp.', 'stomp'],
    ['mqtt.', 'mqtt'],
  ]) {
    const plain = listener(conf, `${prefix}listeners.tcp`);
    conf.set(`plugins.${plugin}.port`, plain?.port);
    conf.set(`plugins.${plugin}.host`, plain?.host);
    if (conf.get(`${prefix}listeners.tcp`, none)) conf.set(`plugins.${plugin}.port`, false);
    const secure = listener(conf, `${prefix}listeners.ssl`);
    if (conf.get(`${prefix}listeners.ssl`, none) || !secure) continue;
    conf.set(`plugins.${plugin}.tls`, { ...tlsOptions(conf, 'ssl_options'), ...secure });
    used.add('ssl_options');
  }

  for (const prefix of ['management', 'prometheus', 'web_stomp', 'web_mqtt']) {
    const plugin = `plugins.${prefix.replace('_', '-')}`;
    if (conf.get(`${prefix}.tcp.listener`, none)) conf.set(`${plugin}.port`, false);
    const secure = conf.get(`${prefix}.ssl.port`, port);
    // A certificate alone asks for TLS too, on the default port.
    const wanted = secure !== undefined || conf.find(`${prefix}.ssl.certfile`);
    if (conf.get(`${prefix}.ssl.listener`, none) || !wanted) continue;
    used.add(`${prefix}.ssl`);
    const host = conf.get(`${prefix}.ssl.ip`, text);
    conf.set(`${plugin}.tls`, { ...tlsOptions(conf, `${prefix}.ssl`), port: secure, host });
    // These two of RabbitMQ's have no plain listener beside a TLS one, unless it is asked for.
    const alone = !prefix.startsWith('web') && conf.under(`${prefix}.tcp`).length === 0;
    if (alone) conf.set(`${plugin}.port`, false);
  }

  // The form from before RabbitMQ 3.7.9, where one flag turns the only listener into a TLS one.
  if (conf.get('management.listener.ssl', flag)) {
    const secure = conf.get('management.listener.port', port);
    const options = tlsOptions(conf, 'management.listener.ssl_opts');
    conf.set('plugins.management.tls', { ...options, port: secure });
    conf.set('plugins.management.port', false);
    used.add('management.listener.ssl_opts');
  }

  for (const prefix of [
    'ssl_options',
    'management.listener.ssl_opts',
    'web_stomp.ssl',
    'web_mqtt.ssl',
  ]) {
    if (used.has(prefix)) continue;
    for (const setting of conf.under(prefix)) conf.ignore(setting, 'no TLS listener uses it');
  }
}
