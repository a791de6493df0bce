/** The verdicts of the health checks that load balancers and operators use. */
export async function healthOf(node) {
  const { port } = node.address('http');
  const headers = { authorization: `Basic ${btoa('guest:guest')}` };
  const checks = ['is-in-service', 'ready-to-serve-clients', 'virtual-hosts'];
  const paths = [...checks.map((name) => `health/checks/${name}`), 'aliveness-test/%2F'];
  const verdicts = await Promise.all(
    paths.map(async (path) => {
      const response = await fetch(`http://127.0.0.1:${port}/api/${path}`, { headers });
      const { status, reason } = await response.json();
      return `${response.status} ${reason ?? status}`;
    }),
  );
  return [...new Set(verdicts)].join('; ');
}
