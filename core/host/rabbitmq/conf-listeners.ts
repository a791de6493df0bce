import type { Translation } from './translation.js';
import { address, choice, flag, port, secret, text } from './values.js';

const verifies = choice({ verify_peer: true, verify_none: false });

/** The TLS options under a prefix, such as `ssl_options` or `management.ssl`. */
function tlsOptions(conf: Translation, prefix: string): object {
  const verify = conf.get(`${prefix}.verify`, verifies);
  const required = conf.get(`${prefix}.fail_if_no_peer_cert`, flag);
  const cert = conf.path(`${prefix}.certfile`);
  return {
    cert,
    // Without a keyfile, RabbitMQ looks for the key in the certificate's file.
    key: conf.path(`${prefix}.keyfile`) ?? cert,
    ca: conf.path(`${prefix}.cacertfile`),
    passphrase: conf.get(`${prefix}.password`, secret),
    clientCertificates: verify ? (required ? 'required' : 'optional') : 'none',
  };
}

/** RabbitMQ takes any number of listeners of a kind, and a plugin of ours has one. */
function listener(conf: Translation, prefix: string): { host?: string; port: number } | undefined {
  const [first, ...others] = conf.under(prefix).map(([, setting]) => setting);
  for (const other of others) {
    conf.ignore(other, `there is one such listener, ${first!.key}; the address :: takes IPv4 too`);
  }
  return first && conf.read(first, address);
}

/** A TLS listener with no address of its own goes by the plain one's, which errs on the safe side. */
export function translateListeners(conf: Translation): void {
  for (const [prefix, plugin] of [
    ['', 'amqp'],
    ['stomp.', 'stomp'],
    ['mqtt.', 'mqtt'],
  ]) {
    const plain = listener(conf, `${prefix}listeners.tcp`);
    conf.set(`plugins.${plugin}.port`, plain?.port);
    conf.set(`plugins.${plugin}.host`, plain?.host);
    if (conf.get(`${prefix}listeners.ssl`, choice({ none: true }))) continue;
    const secure = listener(conf, `${prefix}listeners.ssl`);
    if (secure)
      conf.set(`plugins.${plugin}.tls`, { ...tlsOptions(conf, 'ssl_options'), ...secure });
  }

  for (const prefix of ['management', 'prometheus', 'web_stomp', 'web_mqtt']) {
    const secure = conf.get(`${prefix}.ssl.port`, port);
    if (secure === undefined) continue;
    const plugin = `plugins.${prefix.replace('_', '-')}`;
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
  }
}
