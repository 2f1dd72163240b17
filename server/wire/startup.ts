/** From a new socket to a known user, or to a request to cancel another connection's statement. */
import { explain, SqlError, unsupported } from '../../parser/error.ts';
import { ADMINISTRATOR, DATABASE } from '../../storage/catalog.ts';
import { Settings } from '../session/settings.ts';
import { Fields, type Inbox, MAX_STARTUP_BYTES, violation } from './inbox.ts';
import type { Outbox } from './outbox.ts';
import { challenge, MECHANISM, type Verifier } from './scram.ts';

const CANCEL_REQUEST = 80877102;
const [TLS_REQUEST, GSS_REQUEST] = [80877103, 80877104];
const AUTH = { ok: 0, sasl: 10, saslContinue: 11, saslFinal: 12 };

/** What the server demands of a new connection. */
export interface Door {
  readonly verifier?: Verifier;
  /** Agrees to TLS and switches to it. False if the server has no certificate, or the connection has switched already. */
  startTls(): boolean;
  /** Refuses a session that the server cannot take, or not over this connection. */
  admit(): void;
}

export type Greeting =
  | { readonly kind: 'cancel'; readonly processId: number; readonly secret: number }
  | { readonly kind: 'session'; readonly user: string; readonly settings: Settings };

async function checkPassword(inbox: Inbox, outbox: Outbox, verifier: Verifier): Promise<boolean> {
  const reply = async (code: number, data: string): Promise<Buffer> => {
    outbox.authentication(code, data);
    outbox.flush();
    const message = await inbox.next(MAX_STARTUP_BYTES);
    if (message?.type !== 'p') throw violation('expected a SASL response');
    return message.body;
  };
  const first = new Fields(await reply(AUTH.sasl, `${MECHANISM}\0\0`));
  if (first.string() !== MECHANISM) throw violation('the client chose an unknown SASL mechanism');
  const { serverFirst, verify } = challenge(verifier, first.bytes(first.int32()).toString());
  const serverFinal = verify((await reply(AUTH.saslContinue, serverFirst)).toString());
  if (serverFinal) outbox.authentication(AUTH.saslFinal, serverFinal);
  return serverFinal !== undefined;
}

/** Drivers send their machine's preferences unasked, so one that cannot be honoured draws a warning, not a refusal. */
function startingSettings(parameters: ReadonlyMap<string, string>, outbox: Outbox): Settings {
  const options = [...(parameters.get('options') ?? '').matchAll(/(?:-c\s*|--)([\w.-]+)=((?:\\.|\S)*)/g)];
  const wanted = [
    ...parameters,
    ...options.map(([, name = '', value = '']) => [name.replaceAll('-', '_'), value.replace(/\\(.)/g, '$1')] as const),
  ];
  let settings = new Settings();
  for (const [name, value] of wanted) {
    if (['user', 'database', 'options'].includes(name) || name.startsWith('_pq_.')) continue;
    try {
      settings = settings.with(name, value);
    } catch (error) {
      outbox.notice({ severity: 'WARNING', message: explain(error) });
    }
  }
  return settings;
}

/** Undefined if the client went away. */
export async function greet(inbox: Inbox, outbox: Outbox, door: Door): Promise<Greeting | undefined> {
  const { verifier } = door;
  const body = await inbox.untyped(MAX_STARTUP_BYTES);
  if (!body) return undefined;
  const fields = new Fields(body);
  const code = fields.int32();
  if (code === CANCEL_REQUEST) return { kind: 'cancel', processId: fields.int32(), secret: fields.int32() };
  if (code === TLS_REQUEST || code === GSS_REQUEST) {
    if (code === GSS_REQUEST || !door.startTls()) outbox.raw(Buffer.from('N'));
    outbox.flush();
    return greet(inbox, outbox, door);
  }
  if (code >> 16 !== 3) throw unsupported(`frontend protocol ${code >> 16}.${code & 0xffff}`);
  const parameters = new Map<string, string>();
  for (let name = fields.string(); name; name = fields.string()) parameters.set(name, fields.string());
  const extensions = [...parameters.keys()].filter((name) => name.startsWith('_pq_.'));
  if ((code & 0xffff) > 0 || extensions.length > 0) outbox.negotiateVersion(extensions);

  door.admit();
  const user = parameters.get('user') ?? '';
  const database = parameters.get('database') || user;
  const hint = `Connect as user ${ADMINISTRATOR} to database ${DATABASE}.`;
  if (verifier && !((await checkPassword(inbox, outbox, verifier)) && user === ADMINISTRATOR)) {
    throw new SqlError('invalid_password', `password authentication failed for user "${user}"`);
  }
  if (user !== ADMINISTRATOR)
    throw new SqlError('invalid_authorization_specification', `role "${user}" does not exist`, { hint });
  if (database !== DATABASE)
    throw new SqlError('invalid_catalog_name', `database "${database}" does not exist`, { hint });
  outbox.authentication(AUTH.ok);
  return { kind: 'session', user, settings: startingSettings(parameters, outbox) };
}
