import { messageOf, SqlError } from '../../parser/error.ts';

const TIMEOUT_MS = 15_000;

/** Sends one HTTP request. It throws only if there is no response. `what` completes "could not ...". */
export async function exchange(
  what: string,
  url: string,
  init: RequestInit = {},
  timeoutMs = TIMEOUT_MS,
): Promise<{ status: number; body: string; headers: Headers }> {
  const stop = new AbortController();
  const abort = (): void => stop.abort(new Error('there was no answer in time'));
  const timer = setTimeout(abort, timeoutMs);
  init.signal?.addEventListener('abort', abort);
  try {
    // A redirect would take credentials to a host that the user never named.
    const response = await fetch(url, { ...init, redirect: 'error', signal: stop.signal });
    return { status: response.status, body: await response.text(), headers: response.headers };
  } catch (error) {
    throw new SqlError('connection_failure', `could not ${what}: ${messageOf((error as Error).cause ?? error)}`);
  } finally {
    clearTimeout(timer);
    init.signal?.removeEventListener('abort', abort);
  }
}

/** Converts the status of a refused request to an error for the user. */
export function refusal(what: string, status: number | undefined, reason: string): SqlError {
  if (status === 401 || status === 403) {
    return new SqlError('insufficient_privilege', `could not ${what}: ${reason}`, {
      hint: 'Restore the access, or give the connection new keys with ALTER CONNECTION ... SET.',
    });
  }
  return new SqlError(status === 404 ? 'undefined_file' : 'connection_failure', `could not ${what}: ${reason}`);
}

/** Converts an error of the AWS SDK as `refusal` does. A SqlError is returned unchanged. */
export function sdkFailure(what: string, error: unknown): SqlError {
  if (error instanceof SqlError) return error;
  const { name, code } = error as NodeJS.ErrnoException;
  const denied = /AccessDenied|InvalidClientTokenId|InvalidToken|ExpiredToken|CredentialsProviderError/.test(name);
  const status = denied ? 403 : /DoesNotExist|NonExistentQueue/.test(name) ? 404 : statusOf(error);
  // Amazon's refusal of a signature goes on to quote the request, with its session token.
  return refusal(what, status, messageOf(error).split('\n', 1)[0] || code || name);
}

export function statusOf(error: unknown): number | undefined {
  return (error as { $metadata?: { httpStatusCode?: number } }).$metadata?.httpStatusCode;
}
