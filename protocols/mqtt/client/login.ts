import type { Connection, Credentials } from 'warrenmq';
import type { Connect } from '../wire/connect.js';
import { Reason, Refusal } from '../wire/reasons.js';
import type { Link } from './link.js';

const PROTOCOLS = { 3: 'MQTT 3.1', 4: 'MQTT 3.1.1', 5: 'MQTT 5.0' };

const refused = (message: string): Refusal => new Refusal(Reason.badCredentials, message);

/** Finds out who the client is, and lets it into its vhost. */
export async function logIn(link: Link, connect: Connect, clientId: string): Promise<Connection> {
  const { ctx, options } = link.service;
  const { peer, writer } = link;
  const given = credentialsOf(link, connect);
  // As in RabbitMQ, the last colon of a user name ends the name of a vhost.
  const colon = given.password === undefined ? -1 : given.username.lastIndexOf(':');
  const vhost = colon < 0 ? options.vhost : given.username.slice(0, colon);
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

function credentialsOf({ service, peer }: Link, { username, password }: Connect): Credentials {
  const { anonymous, certificateLogin } = service.options;
  if (username && password) return { username, password: password.toString() };
  if (username || password?.length) throw refused('a user name and a password go together');
  const certified = certificateLogin && peer.certificateNames?.[certificateLogin];
  if (certified) return { username: certified };
  if (!anonymous) throw refused('anonymous clients are not allowed');
  if (anonymous.from === 'loopback' && !peer.loopback) {
    throw refused('anonymous clients may connect from loopback only');
  }
  return { username: anonymous.username, password: anonymous.password };
}
