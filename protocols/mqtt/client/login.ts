import type { Connection, Credentials } from 'warrenmq';
import type { Connect } from '../wire/connect.js';
import { Reason, Refusal } from '../wire/reasons.js';
import type { Link } from './link.js';

const PROTOCOLS = { 3: 'MQTT 3.1', 4: 'MQTT 3.1.1', 5: 'MQTT 5.0' };

const refused = (message: string): Refusal => new Refusal(Reason.badCredentials, message);

/** Finds out who the client is, and lets it into its vhost. */
export async function logIn(link: Link, connect: Connect, clientId: string): Promise<Connection> {
  const { ctx } = link.service;
  const { peer, writer } = link;
  const given = credentialsOf(link, connect);
  // As in RabbitMQ, the last colon of a user name ends the name of a vhost.
  const colon = given.password === undefined ? -1 : given.username.lastIndexOf(':');
  const vhost = colon < 0 ? defaultVhost(link) : given.username.slice(0, colon);
  const variables = { client_id: clientId };
  const username = given.username.slice(colon + 1);
  const credentials = { ...given, username, details: { vhost, ...variables } };
  const user = await ctx.access.authenticate(credentials, peer).catch((error: Error) => {
    throw refused(error.message);
  });
  if (!ctx.vhosts.get(vhost)) throw refused(`vhost '${vhost}' not found`);
  const protocol = PROTOCOLS[writer.version];
  return ctx.connect({
    protocol,
    peer,
    user,
    vhost,
    client: link,
    properties: variables,
    variables,
  });
}

function certifiedName({ service, peer }: Link): string | undefined {
  const { certificateLogin } = service.options;
  return certificateLogin ? peer.certificateNames?.[certificateLogin] : undefined;
}

/** Two global parameters of RabbitMQ's give a vhost to each certificate, or to each port. */
function defaultVhost(link: Link): string {
  const { ctx, options } = link.service;
  const parameters = ctx.operations.globalParameters.list();
  const lookUp = (parameter: string, key: string | number | undefined): string | undefined => {
    const mapping = parameters.find(({ name }) => name === parameter)?.value;
    const vhost = key && (mapping as Record<string, unknown> | undefined)?.[key];
    return typeof vhost === 'string' ? vhost : undefined;
  };
  return (
    lookUp('mqtt_default_vhosts', certifiedName(link)) ??
    lookUp('mqtt_port_to_vhost_mapping', link.peer.localPort) ??
    options.vhost
  );
}

function credentialsOf(link: Link, { username, password }: Connect): Credentials {
  const { anonymous } = link.service.options;
  if (username && password) return { username, password: password.toString() };
  if (username || password?.length) throw refused('a user name and a password go together');
  const certified = certifiedName(link);
  if (certified) return { username: certified };
  if (!anonymous) throw refused('anonymous clients are not allowed');
  if (anonymous.from === 'loopback' && !link.peer.loopback) {
    throw refused('anonymous clients may connect from loopback only');
  }
  return { username: anonymous.username, password: anonymous.password };
}
