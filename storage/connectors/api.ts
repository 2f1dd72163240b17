/** Sends requests to an HTTP API, with a limit on concurrency, a timeout for each, and retries of transient errors. */
import { setTimeout as sleep } from 'node:timers/promises';
import pLimit, { type LimitFunction } from 'p-limit';
import { SqlError } from '../../parser/error.ts';
import type { ConnectionSettings } from '../catalog/objects.ts';
import { exchange } from './http.ts';

export const API_DEFAULTS = { max_concurrency: 8, timeout_in_seconds: 60, max_retries: 5 };
const FIRST_WAIT_MS = 250;
const LONGEST_WAIT_MS = 120_000;
const SHOWN_CHARACTERS = 300;

/** Returns the wait in milliseconds that a response asks for. Retry-After holds seconds or a date. */
export function askedWait(headers: Headers): number | undefined {
  const [exact, after] = [headers.get('retry-after-ms'), headers.get('retry-after')];
  const wait = exact
    ? Number(exact)
    : after
      ? /^[\d.]+$/.test(after)
        ? Number(after) * 1000
        : Date.parse(after) - Date.now()
      : NaN;
  return Number.isFinite(wait) ? Math.max(0, wait) : undefined;
}

export class Api {
  private readonly limit: LimitFunction;
  /** A 429 applies to all of the connection's requests, so none is sent before this time. */
  private quietUntil = 0;

  constructor(private readonly settings: ConnectionSettings) {
    this.limit = pLimit(this.setting('max_concurrency'));
  }

  setting(name: keyof typeof API_DEFAULTS): number {
    return Number(this.settings[name] ?? API_DEFAULTS[name]);
  }

  /** Builds the error with the API key masked, since a server may quote the request that it refuses. */
  failure(what: string, reason: string): SqlError {
    const key = this.settings.api_key;
    const safe = (key ? reason.replaceAll(key, '***') : reason).replace(/\s+/g, ' ');
    return new SqlError('external_routine_exception', `could not ${what}: ${safe.slice(0, SHOWN_CHARACTERS)}`);
  }

  /** Runs `work` under the concurrency limit. If `signal` aborts while it is queued, it rejects at once. */
  private inTurn(signal: AbortSignal, work: () => Promise<string>): Promise<string> {
    return new Promise((resolve, reject) => {
      signal.throwIfAborted();
      const leave = (): void => reject(signal.reason);
      signal.addEventListener('abort', leave);
      this.limit(() => {
        signal.removeEventListener('abort', leave);
        signal.throwIfAborted();
        return work();
      }).then(resolve, reject);
    });
  }

  /** Posts JSON and returns the response's text. `body` is called after queueing. `what` completes "could not ...". */
  post(what: string, path: string, body: () => string | Promise<string>, signal: AbortSignal): Promise<string> {
    const { base_url, api_key } = this.settings;
    const headers = { 'content-type': 'application/json', ...(api_key && { authorization: `Bearer ${api_key}` }) };
    const pause = (ms: number): Promise<void> => sleep(ms, undefined, { signal }).catch(() => signal.throwIfAborted());
    return this.inTurn(signal, async () => {
      if (!base_url) throw this.failure(what, 'the connection has a WEBHOOK_URL, and no BASE_URL');
      const request = { method: 'POST', headers, body: await body(), signal };
      for (let retries = 0; ; retries++) {
        while (this.quietUntil > Date.now()) await pause(this.quietUntil - Date.now());
        const answer = await exchange(
          what,
          path ? `${base_url}/${path}` : `${base_url}`,
          request,
          this.setting('timeout_in_seconds') * 1000,
        ).catch((error: SqlError) => error);
        signal.throwIfAborted();
        const { status = 0, headers: given } = answer instanceof SqlError ? {} : answer;
        if (!(answer instanceof SqlError) && status < 300) return answer.body;
        const wait =
          (given && askedWait(given)) ??
          Math.min(LONGEST_WAIT_MS, FIRST_WAIT_MS * 2 ** retries * (0.5 + Math.random() / 2));
        const isTransient = [0, 408, 429].includes(status) || status >= 500;
        if (!isTransient || retries >= this.setting('max_retries') || wait > LONGEST_WAIT_MS)
          throw answer instanceof SqlError ? answer : this.failure(what, `it answered ${status}: ${answer.body}`);
        if (status === 429) this.quietUntil = Math.max(this.quietUntil, Date.now() + wait);
        else await pause(wait);
      }
    });
  }
}
