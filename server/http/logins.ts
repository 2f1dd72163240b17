/** Who an HTTP request is from. The roles and passwords are those of SQL. */
import { createHash, randomUUID } from 'node:crypto';
import { existsSync, readFileSync, renameSync, writeFileSync } from 'node:fs';
import type { IncomingMessage } from 'node:http';
import { join } from 'node:path';
import { SqlError } from '../../parser/error.ts';
import { AccessControl } from '../../planner/catalog/access-control.ts';
import { ADMINISTRATOR, DATABASE_ID } from '../../storage/catalog/catalog.ts';
import type { Secrets } from '../../storage/connectors/secrets.ts';
import type { Store } from '../../storage/transactions/store.ts';
import { decoyFor, isPasswordOf, ownVerifier, type Verifier } from '../objects/roles/scram.ts';
import type { PeerAuthentication } from '../wire/peers.ts';
import { loginRole } from '../wire/startup.ts';

export const TOKEN_SECONDS = 3600;

interface Login {
  readonly user: string;
  /** A renewed token keeps this id, so that logging out ends the earlier tokens too. */
  readonly id: string;
}

interface LoginToken extends Login {
  readonly stamp: string;
  readonly expiresAt: number;
}

/** The logins that were ended while their tokens were still valid. Tokens outlast a restart, so this list does too. */
class EndedLogins {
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

export class Logins {
  private readonly ended: EndedLogins;

  /** `password` is the administrator's. Without it, a role that has no password is open to those whom `peers` admits. */
  constructor(
    private readonly store: Store,
    private readonly secrets: Secrets,
    private readonly peers: PeerAuthentication,
    private readonly administrator?: { readonly password: string; readonly verifier: Verifier },
  ) {
    this.ended = new EndedLogins(store.options.dataDir);
  }

  private admitted(user: string, id: string = randomUUID()): Login {
    const { catalog } = this.store.head;
    loginRole(catalog, user);
    new AccessControl(catalog, user).require(catalog.get(DATABASE_ID, 'database'), 'CONNECT');
    return { user, id };
  }

  async byPassword({ socket }: IncomingMessage, user: string, password: string): Promise<Login> {
    const { administrator } = this;
    const verifier =
      ownVerifier(this.store.head.catalog, user, administrator?.verifier) ?? (administrator && decoyFor(user));
    if (!verifier) await this.peers.check(socket, user);
    else if (!(await isPasswordOf(verifier, password)))
      throw new SqlError('invalid_password', `password authentication failed for user "${user}"`);
    return this.admitted(user);
  }

  /** A token ends when its role's password changes, or the role is made again. */
  private stampOf(user: string): string {
    const role = this.store.head.catalog.role(user);
    const secret = user === ADMINISTRATOR ? this.administrator?.password : role?.verifier;
    return createHash('sha256')
      .update(JSON.stringify([role?.id, secret, this.administrator !== undefined]))
      .digest('base64');
  }

  tokenFor({ user, id }: Login): string {
    const token: LoginToken = { user, id, stamp: this.stampOf(user), expiresAt: Date.now() + TOKEN_SECONDS * 1000 };
    return this.secrets.seal(token);
  }

  end({ id }: Login): void {
    this.ended.add(id, Date.now() + TOKEN_SECONDS * 1000);
  }

  byToken(text: string): Login {
    let token: Partial<LoginToken> = {};
    try {
      token = this.secrets.unseal<LoginToken>(text);
    } catch {
      // A token that cannot be decrypted is refused below, like one that has expired.
    }
    const { user, id, stamp, expiresAt = 0 } = token;
    if (user && id && expiresAt > Date.now() && stamp === this.stampOf(user) && !this.ended.has(id))
      return this.admitted(user, id);
    throw new SqlError('invalid_authorization_specification', 'the token is not valid, or has expired');
  }

  /** On a server with no password, a request that names nobody is the administrator's, as its sender could claim to be. */
  async of(message: IncomingMessage): Promise<Login> {
    const [, scheme = '', value = ''] = /^(\w+) +(\S+)$/.exec(message.headers.authorization ?? '') ?? [];
    // This is what pyiceberg sends when it has no token.
    if (/^bearer$/i.test(scheme) && value !== 'None') return this.byToken(value);
    if (/^basic$/i.test(scheme)) {
      const [user = '', ...rest] = Buffer.from(value, 'base64').toString().split(':');
      return this.byPassword(message, user, rest.join(':'));
    }
    if (!this.administrator) return this.byPassword(message, ADMINISTRATOR, '');
    throw new SqlError('invalid_authorization_specification', 'a role and its password are needed');
  }
}
