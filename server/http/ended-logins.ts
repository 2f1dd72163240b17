/** The logins that were ended while their tokens were still valid. Tokens outlast a restart, so this list does too. */
import { existsSync, readFileSync, renameSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';

export class EndedLogins {
  private readonly path: string;
  /** By a login's id, when the last of its tokens expires. */
  private readonly until: Map<string, number>;

  constructor(dataDir: string) {
    this.path = join(dataDir, 'ended-logins.json');
    this.until = new Map(existsSync(this.path) ? JSON.parse(readFileSync(this.path, 'utf8')) : []);
  }

  has(id: string): boolean {
    return this.until.has(id);
  }

  add(id: string, until: number): void {
    for (const [each, time] of this.until) if (time < Date.now()) this.until.delete(each);
    this.until.set(id, until);
    writeFileSync(`${this.path}.new`, JSON.stringify([...this.until]), { mode: 0o600, flush: true });
    renameSync(`${this.path}.new`, this.path);
  }
}
