/** From a new socket to a known user, or to a request to cancel another connection's statement. */

import { SqlError, unsupported } from '../../parser/error.ts';
import { AccessControl } from '../../planner/catalog/access-control.ts';
import { ADMINISTRATOR, type Catalog, DATABASE, DATABASE_ID } from '../../storage/catalog/catalog.ts';
import type { Role } from '../../storage/catalog/objects.ts';
import type { Settings } from '../execution/settings.ts';
import { challenge, decoyFor, MECHANISM, ownVerifier, type Verifier } from '../objects/roles/scram.ts';
import { MessageReader, violation } from '../protocol.ts';
import { type Inbox, MAX_STARTUP_BYTES } from './inbox.ts';
import type { Outbox } from './outbox.ts';
import { startingSettings } from './startup-settings.ts';

const CANCEL_REQUEST = 80877102;
const [TLS_REQUEST, GSS_REQUEST] = [80877103, 80877104];
const AUTH = { ok: 0, sasl: 10, saslContinue: 11, saslFinal: 12 };

/** What the server demands of a new connection. */
interface LoginEndpoint {
  /** The administrator's verifier. Without it, a role that has no password is open to those who pass `checkPeer`. */
  readonly verifier?: Verifier;
  /** A role that has already authenticated in another way, as over HTTP. */
  readonly vouchedFor?: string;
  catalog(): Catalog;
  /** Agrees to TLS and switches to it. False if the server has no certificate, or the connection has switched already. */
  startTls(): boolean;
  /** Refuses a connection that should have asked for TLS. */
  checkTransport(): void;
  /** Refuses a client that may not do without a password. */
  checkPeer(user: string): Promise<void>;
  /** Refuses a session that the server has no room for. */
  admit(role: Role): void;
}

export type StartupResult =
  | { readonly kind: 'cancel'; readonly processId: number; readonly secret: number }
  | { readonly kind: 'session'; readonly user: string; readonly settings: Settings; readonly asked: readonly string[] };

async function checkPassword(inbox: Inbox, outbox: Outbox, verifier: Verifier): Promise<boolean> {
  const reply = async (code: number, data: string): Promise<Buffer> => {
    outbox.authentication(code, data);
    outbox.flush();
    const message = await inbox.next(MAX_STARTUP_BYTES);
    if (message?.type !== 'p') throw violation('expected a SASL response');
    return message.body;
  };
  const first = new MessageReader(await reply(AUTH.sasl, `${MECHANISM}\0\0`));
  if (first.string() !== MECHANISM) throw violation('the client chose an unknown SASL mechanism');
  const { serverFirst, verify } = challenge(verifier, first.bytes(first.int32()).toString());
  const serverFinal = verify((await reply(AUTH.saslContinue, serverFirst)).toString());
  if (serverFinal) outbox.authentication(AUTH.saslFinal, serverFinal);
  return serverFinal !== undefined;
}

async function authenticate(inbox: Inbox, outbox: Outbox, endpoint: LoginEndpoint, user: string): Promise<Role> {
  if (user === endpoint.vouchedFor) return loginRole(endpoint.catalog(), user);
  const verifier = ownVerifier(endpoint.catalog(), user, endpoint.verifier) ?? (endpoint.verifier && decoyFor(user));
  if (!verifier) await endpoint.checkPeer(user);
  else if (!(await checkPassword(inbox, outbox, verifier)))
    throw new SqlError('invalid_password', `password authentication failed for user "${user}"`);
  return loginRole(endpoint.catalog(), user);
}

export function loginRole(catalog: Catalog, user: string): Role {
  const role = catalog.role(user);
  if (!role)
    throw new SqlError('invalid_authorization_specification', `role "${user}" does not exist`, {
      hint: `The administrator is ${ADMINISTRATOR}.`,
    });
  if (!role.login)
    throw new SqlError('invalid_authorization_specification', `role "${user}" is not permitted to log in`);
  return role;
}

/** Undefined if the client went away. */
export async function greet(inbox: Inbox, outbox: Outbox, endpoint: LoginEndpoint): Promise<StartupResult | undefined> {
  const body = await inbox.untyped(MAX_STARTUP_BYTES);
  if (!body) return undefined;
  const fields = new MessageReader(body);
  const code = fields.int32();
  if (code === CANCEL_REQUEST) return { kind: 'cancel', processId: fields.int32(), secret: fields.int32() };
  if (code === TLS_REQUEST || code === GSS_REQUEST) {
    if (code === GSS_REQUEST || !endpoint.startTls()) outbox.raw(Buffer.from('N'));
    outbox.flush();
    return greet(inbox, outbox, endpoint);
  }
  if (code >> 16 !== 3) throw unsupported(`frontend protocol ${code >> 16}.${code & 0xffff}`);
  const parameters = new Map<string, string>();
  for (let name = fields.string(); name; name = fields.string()) parameters.set(name, fields.string());
  const extensions = [...parameters.keys()].filter((name) => name.startsWith('_pq_.'));
  if ((code & 0xffff) > 0 || extensions.length > 0) outbox.negotiateVersion(extensions);

  endpoint.checkTransport();
  const user = parameters.get('user') ?? '';
  const database = parameters.get('database') || user;
  const role = await authenticate(inbox, outbox, endpoint, user);
  if (database !== DATABASE)
    throw new SqlError('invalid_catalog_name', `database "${database}" does not exist`, {
      hint: `Connect to database ${DATABASE}.`,
    });
  new AccessControl(endpoint.catalog(), user).require(endpoint.catalog().get(DATABASE_ID, 'database'), 'CONNECT');
  endpoint.admit(role);
  outbox.authentication(AUTH.ok);
  return { kind: 'session', user, ...startingSettings(role, parameters, outbox) };
}
