import { createCipheriv, createDecipheriv, pbkdf2, randomBytes } from 'node:crypto';
import { promisify } from 'node:util';
import { readText } from '../text-file.js';

// Version 1 is `v1.SALT.NONCE.TAG.TEXT` in base64url, made with these settings.
const CIPHER = 'aes-256-gcm';
const ITERATIONS = 210_000;
const TAG = { authTagLength: 16 };

const keyOf = (passphrase: string, salt: Buffer): Promise<Buffer> =>
  promisify(pbkdf2)(passphrase, salt, ITERATIONS, 32, 'sha512');

export async function encrypt(secret: string, passphrase: string): Promise<string> {
  const [salt, nonce] = [randomBytes(16), randomBytes(12)];
  const cipher = createCipheriv(CIPHER, await keyOf(passphrase, salt), nonce, TAG);
  const text = Buffer.concat([cipher.update(secret, 'utf8'), cipher.final()]);
  const parts = [salt, nonce, cipher.getAuthTag(), text];
  return ['v1', ...parts.map((part) => part.toString('base64url'))].join('.');
}

export async function decrypt(encrypted: string, passphrase: string): Promise<string> {
  const [version, ...parts] = encrypted.split('.');
  if (version !== 'v1' || parts.length !== 4) {
    throw new Error("the value is not one that 'warrenctl encode' has made");
  }
  const [salt, nonce, tag, text] = parts.map((part) => Buffer.from(part, 'base64url'));
  try {
    const decipher = createDecipheriv(CIPHER, await keyOf(passphrase, salt!), nonce!, TAG);
    return Buffer.concat([decipher.setAuthTag(tag!).update(text!), decipher.final()]).toString();
  } catch {
    throw new Error('the passphrase is wrong, or the encrypted value has been changed');
  }
}

/** Editors and `echo` end a file with a line break, which is no part of the secret in it. */
export const readSecretFile = async (path: string): Promise<string> =>
  (await readText(path)).replace(/(?<![\r\n])[\r\n]+$/, '');

export async function readPassphrase(): Promise<string> {
  const { WARREN_PASSPHRASE: given, WARREN_PASSPHRASE_FILE: file } = process.env;
  const passphrase = given || (file && (await readSecretFile(file)));
  if (passphrase) return passphrase;
  throw new Error('there is no passphrase; set WARREN_PASSPHRASE or WARREN_PASSPHRASE_FILE');
}
