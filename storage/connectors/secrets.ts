import { createCipheriv, createDecipheriv, randomBytes } from 'node:crypto';
import { existsSync, readFileSync, renameSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { SqlError } from '../../parser/error.ts';

const CIPHER = 'aes-256-gcm';
const NONCE_BYTES = 12;
const TAG_BYTES = 16;

export function keyPath(dataDir: string): string {
  return join(dataDir, 'secret.key');
}

/** Encrypts secrets for the catalog. The key is a file beside the database, so the database alone reveals none. */
export class Secrets {
  private readonly path: string;
  private readonly key: Buffer;

  constructor(dataDir: string) {
    this.path = keyPath(dataDir);
    if (!existsSync(this.path)) {
      writeFileSync(`${this.path}.new`, randomBytes(32), { mode: 0o600, flush: true });
      renameSync(`${this.path}.new`, this.path);
    }
    this.key = readFileSync(this.path);
  }

  seal(secret: object): string {
    const nonce = randomBytes(NONCE_BYTES);
    const cipher = createCipheriv(CIPHER, this.key, nonce);
    const body = Buffer.concat([cipher.update(JSON.stringify(secret)), cipher.final()]);
    return Buffer.concat([nonce, cipher.getAuthTag(), body]).toString('base64');
  }

  unseal<T>(sealed: string): T {
    const bytes = Buffer.from(sealed, 'base64');
    try {
      const cipher = createDecipheriv(CIPHER, this.key, bytes.subarray(0, NONCE_BYTES));
      cipher.setAuthTag(bytes.subarray(NONCE_BYTES, NONCE_BYTES + TAG_BYTES));
      return JSON.parse(
        Buffer.concat([cipher.update(bytes.subarray(NONCE_BYTES + TAG_BYTES)), cipher.final()]).toString(),
      ) as T;
    } catch {
      const hint = 'Restore that file, or create the connection again.';
      throw new SqlError(
        'object_not_in_prerequisite_state',
        "the connection's keys were not encrypted with the data directory's secret.key",
        { hint },
      );
    }
  }
}
