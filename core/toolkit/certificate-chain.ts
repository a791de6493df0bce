import type { DetailedPeerCertificate, PeerCertificate } from 'node:tls';

/** How many authorities stand between a verified certificate and its root, which is its own issuer. */
export function intermediatesOf(certificate: PeerCertificate): number {
  const chain = new Set([certificate as DetailedPeerCertificate]);
  for (const { issuerCertificate } of chain) if (issuerCertificate) chain.add(issuerCertificate);
  return Math.max(chain.size - 2, 0);
}
