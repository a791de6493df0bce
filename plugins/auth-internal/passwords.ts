import { createHash, randomBytes, timingSafeEqual } from 'node:crypto';

export const algorithms = ['sha256', 'sha512', 'md5'] as const;
export type Algorithm = (typeof algorithms)[number];

const SALT_LENGTH = 4;

function salted(salt: Buffer, password: string, algorithm: Algorithm): Buffer {
  return Buffer.concat([salt, createHash(algorithm).update(salt).update(password).digest()]);
}

/** RabbitMQ's format: four bytes of salt and the digest of salt and password, in base64. */
export function hashPassword(password: string, algorithm: Algorithm): string {
  return salted(randomBytes(SALT_LENGTH), password, algorithm).toString('base64');
}

/** For a hash that comes without the name of its algorithm. */
export function algorithmOf(hash: string): Algorithm {
  const length = Buffer.byteLength(hash, 'base64') - SALT_LENGTH;
  return algorithms.find((name) => createHash(name).digest().length === length) ?? 'sha256';
}

/** An empty hash, which a user without a password has, matches nothing. */
export function passwordMatches(password: string, hash: string, algorithm: Algorithm): boolean {
  const stored = Buffer.from(hash, 'base64');
  const given = salted(stored.subarray(0, SALT_LENGTH), password, algorithm);
  return given.length === stored.length && timingSafeEqual(given, stored);
}
