/** Who an HTTP request is from. The roles and passwords are those of SQL. */
import { createHash } from 'node:crypto';
import type { IncomingMessage } from 'node:http';
import { SqlError } from '../../parser/error.ts';
import { Rights } from '../../planner/rights.ts';
import { ADMINISTRATOR, DATABASE_ID } from '../../storage/catalog.ts';
import type { Secrets } from '../../storage/secrets.ts';
import type { Store } from '../../storage/store.ts';
import { decoyFor, isPasswordOf, ownVerifier, type Verifier } from '../wire/scram.ts';
import { loginRole } from '../wire/startup.ts';

export const TOKEN_SECONDS = 3600;

interface Token {
  readonly login: string;
  readonly stamp: string;
  readonly expiresAt: number;
}

export class Logins {
  /** `password` is the administrator's. Without it, a role that has no password needs none. */
  constructor(
    private readonly store: Store,
    private readonly secrets: Secrets,
    private readonly administrator?: { readonly password: string; readonly verifier: Verifier },
  ) {}

  private admitted(user: string): string {
    const { catalog } = this.store.head;
    loginRole(catalog, user);
    new Rights(catalog, user).require(catalog.get(DATABASE_ID, 'database'), 'CONNECT');
    return user;
  }

  async byPassword(user: string, password: string): Promise<string> {
    const { administrator } = this;
    const verifier =
      ownVerifier(this.store.head.catalog, user, administrator?.verifier) ?? (administrator && decoyFor(user));
    if (verifier && !(await isPasswordOf(verifier, password)))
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

  tokenFor(login: string): string {
    const token: Token = { login, stamp: this.stampOf(login), expiresAt: Date.now() + TOKEN_SECONDS * 1000 };
    return this.secrets.seal(token);
  }

  byToken(text: string): string {
    let token: Partial<Token> = {};
    try {
      token = this.secrets.unseal<Token>(text);
    } catch {
      // It is refused below, like one that has expired.
    }
    const { login, stamp, expiresAt = 0 } = token;
    if (login !== undefined && expiresAt > Date.now() && stamp === this.stampOf(login)) return this.admitted(login);
    throw new SqlError('invalid_authorization_specification', 'the token is not valid, or has expired');
  }

  /** On a server with no password, a request that names nobody is the administrator's, as any client could claim to be. */
  async of({ headers }: IncomingMessage): Promise<string> {
    const [, scheme = '', value = ''] = /^(\w+) +(\S+)$/.exec(headers.authorization ?? '') ?? [];
    // This is what pyiceberg sends when it has no token.
    if (/^bearer$/i.test(scheme) && value !== 'None') return this.byToken(value);
    if (/^basic$/i.test(scheme)) {
      const [user = '', ...rest] = Buffer.from(value, 'base64').toString().split(':');
      return this.byPassword(user, rest.join(':'));
    }
    if (!this.administrator) return this.admitted(ADMINISTRATOR);
    throw new SqlError('invalid_authorization_specification', 'a role and its password are needed');
  }
}
