/** The server's side of SCRAM-SHA-256 (RFC 5802 and 7677), without channel binding. */

import { createHash, createHmac, pbkdf2, pbkdf2Sync, randomBytes, timingSafeEqual } from 'node:crypto';
import { promisify } from 'node:util';
import { saslprep } from '@mongodb-js/saslprep';
import { ADMINISTRATOR, type Catalog } from '../../../storage/catalog/catalog.ts';
import { violation } from '../../protocol.ts';

export const MECHANISM = 'SCRAM-SHA-256';
const ITERATIONS = 4096;

export interface Verifier {
  readonly iterations: number;
  readonly salt: Buffer;
  readonly storedKey: Buffer;
  readonly serverKey: Buffer;
}

function hmac(key: Buffer, text: string): Buffer {
  return createHmac('sha256', key).update(text).digest();
}

function sha256(bytes: Uint8Array): Buffer {
  return createHash('sha256').update(bytes).digest();
}

/** PostgreSQL and its clients use a password as it is if SASLprep refuses it, or leaves nothing of it. */
function prepared(password: string): string {
  try {
    return saslprep(password) || password;
  } catch {
    return password;
  }
}

export function verifierFor(password: string): Verifier {
  const salt = randomBytes(16);
  const salted = pbkdf2Sync(prepared(password), salt, ITERATIONS, 32, 'sha256');
  return {
    iterations: ITERATIONS,
    salt,
    storedKey: sha256(hmac(salted, 'Client Key')),
    serverKey: hmac(salted, 'Server Key'),
  };
}

/** Checks a password that was sent in clear. Release 0.1 stored verifiers of a password's NFKC form. */
export async function isPasswordOf({ salt, iterations, storedKey }: Verifier, password: string): Promise<boolean> {
  for (const form of new Set([prepared(password), password.normalize('NFKC')])) {
    const salted = await promisify(pbkdf2)(form, salt, iterations, 32, 'sha256');
    if (timingSafeEqual(sha256(hmac(salted, 'Client Key')), storedKey)) return true;
  }
  return false;
}

/** Undefined for a role that has no password. The administrator's is not in the catalog. */
export function ownVerifier(catalog: Catalog, user: string, administrator: Verifier | undefined): Verifier | undefined {
  return user === ADMINISTRATOR ? administrator : readVerifier(catalog.role(user)?.verifier ?? '');
}

const SECRET = randomBytes(32);

/** A verifier that no password fits. Its salt is stable, so a client cannot tell it from a real role's. */
export function decoyFor(user: string): Verifier {
  return {
    iterations: ITERATIONS,
    salt: hmac(SECRET, user).subarray(0, 16),
    storedKey: randomBytes(32),
    serverKey: randomBytes(32),
  };
}

export function verifierText({ iterations, salt, storedKey, serverKey }: Verifier): string {
  return `${MECHANISM}$${iterations}:${salt.toString('base64')}$${storedKey.toString('base64')}:${serverKey.toString('base64')}`;
}

/** Undefined for text that `verifierText` could not have written. */
export function readVerifier(text: string): Verifier | undefined {
  const [, iterations, ...parts] =
    /^SCRAM-SHA-256\$([1-9]\d{0,6}):([\w+/=]+)\$([\w+/]{43}=):([\w+/]{43}=)$/.exec(text) ?? [];
  const [salt, storedKey, serverKey] = parts.map((part) => Buffer.from(part, 'base64'));
  return salt && storedKey && serverKey && { iterations: Number(iterations), salt, storedKey, serverKey };
}

/** Answers the client's first message. `verify` gives the server's last one, or undefined for a wrong password. */
export function challenge(
  verifier: Verifier,
  clientFirst: string,
): { serverFirst: string; verify(clientFinal: string): string | undefined } {
  const [, header, bare, clientNonce] = /^([ny],,)(n=[^,]*,r=([^,]+).*)$/s.exec(clientFirst) ?? [];
  if (!header) throw violation('malformed SCRAM message');
  const nonce = clientNonce + randomBytes(18).toString('base64');
  const serverFirst = `r=${nonce},s=${verifier.salt.toString('base64')},i=${verifier.iterations}`;
  const expected = `c=${Buffer.from(header).toString('base64')},r=${nonce}`;
  return {
    serverFirst,
    verify(clientFinal) {
      if (!clientFinal.startsWith(`${expected},p=`)) throw violation('malformed SCRAM message');
      const proof = Buffer.from(clientFinal.slice(expected.length + 3), 'base64');
      const exchange = `${bare},${serverFirst},${expected}`;
      const clientKey = hmac(verifier.storedKey, exchange).map((byte, i) => byte ^ (proof[i] ?? 0));
      return timingSafeEqual(sha256(clientKey), verifier.storedKey)
        ? `v=${hmac(verifier.serverKey, exchange).toString('base64')}`
        : undefined;
    },
  };
}
