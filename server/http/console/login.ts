/** The tab's login: a token in sessionStorage, which is renewed when half of its hour is over. */

const KEY = 'penstock.login';
const RENEW_AFTER_MS = 30 * 60_000;

interface StoredLogin {
  readonly user: string;
  readonly token: string;
  readonly issuedAt: number;
  readonly hasPassword: boolean;
}

/** The server does not accept the password or the token. */
export class LoginRefused extends Error {}

/** The server cannot be reached. */
export class ServerUnreachable extends Error {}

/** Emits `end` when the user logs out, or when the server no longer accepts the login. */
export const logins = new EventTarget();

function stored(): StoredLogin | undefined {
  return JSON.parse(sessionStorage.getItem(KEY) ?? 'null') ?? undefined;
}

async function post<T>(
  path: string,
  authorization: string | undefined,
  body: unknown,
  signal?: AbortSignal,
): Promise<T> {
  const headers = { 'content-type': 'application/json', ...(authorization && { authorization }) };
  const [status, answer] = await fetch(path, { method: 'POST', headers, body: JSON.stringify(body), signal })
    .then(async (response) => [response.status, await response.json()])
    .catch(() => {
      throw new ServerUnreachable('The server is not answering.');
    });
  if (status === 200) return answer;
  throw new (status === 401 ? LoginRefused : Error)(answer.error?.message ?? `The server answered ${status}.`);
}

async function issue(authorization: string | undefined, hasPassword: boolean): Promise<StoredLogin> {
  const { user, token } = await post<StoredLogin>('api/token', authorization, {}, AbortSignal.timeout(15_000));
  return { user, token, issuedAt: Date.now(), hasPassword };
}

function keep(login: StoredLogin): string {
  sessionStorage.setItem(KEY, JSON.stringify(login));
  return login.user;
}

function basic(user: string, password: string): string {
  return `Basic ${btoa(String.fromCharCode(...new TextEncoder().encode(`${user}:${password}`)))}`;
}

export async function logIn(user: string, password: string): Promise<string> {
  return keep(await issue(basic(user, password), password !== ''));
}

/** Returns the role of the tab's login, or else logs in with no credentials, as a server with no password allows. */
export async function resume(): Promise<string> {
  return stored()?.user ?? keep(await issue(undefined, false));
}

function forget(reason: string): void {
  sessionStorage.clear();
  logins.dispatchEvent(new CustomEvent('end', { detail: reason }));
}

/** The tab forgets its token even if the server cannot be told to end it. */
export async function logOut(): Promise<void> {
  const login = stored();
  try {
    if (login) await post('api/logout', `Bearer ${login.token}`, {}, AbortSignal.timeout(5000));
    forget('');
  } catch (error) {
    forget(error instanceof LoginRefused ? '' : 'The server could not end the login, which expires within an hour.');
  }
}

/** A login with no password is renewed even after its token has expired, as happens while a laptop sleeps. */
export async function renewIfDue(): Promise<void> {
  const login = stored();
  if (!login || Date.now() - login.issuedAt < RENEW_AFTER_MS) return;
  const renewed = await issue(`Bearer ${login.token}`, login.hasPassword).catch((error: unknown) => {
    if (login.hasPassword || !(error instanceof LoginRefused)) throw error;
    return issue(basic(login.user, ''), false);
  });
  if (stored()?.token === login.token) keep(renewed);
}

export async function postAsUser<T>(path: string, body: unknown, signal?: AbortSignal): Promise<T> {
  const user = stored()?.user;
  try {
    await renewIfDue();
    const login = stored();
    // With no token, a server with no password would take the request as the administrator's.
    if (!login || login.user !== user) throw new Error('The login has ended.');
    return await post<T>(path, `Bearer ${login.token}`, body, signal);
  } catch (error) {
    if (error instanceof LoginRefused && stored()?.user === user) forget('The login has ended. Log in again.');
    throw error;
  }
}
