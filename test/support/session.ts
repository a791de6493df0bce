/** A session as a protocol opens it, for tests that a socket would make slow or unrepeatable. */
export async function openSession(ctx, callbacks = {}) {
  const peer = { address: '127.0.0.1', port: 1, localAddress: '', localPort: 1, loopback: true };
  const user = await ctx.access.authenticate({ username: 'guest', password: 'guest' }, peer);
  const client = { congested: false, closed() {}, ...callbacks };
  return (await ctx.connect({ protocol: 'test', peer, user, vhost: '/', client })).openSession();
}
