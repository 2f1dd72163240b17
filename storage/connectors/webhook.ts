/** Posts one message to a webhook, signed as Standard Webhooks describes, and says what its answer means. */
import { unescape as unescapeUrl } from 'node:querystring';
import { Webhook } from 'standardwebhooks';
import { messageOf, present } from '../../parser/error.ts';
import type { ConnectionSettings } from '../catalog/objects.ts';
import { API_DEFAULTS, askedWait } from './api.ts';

const MAX_BODY_BYTES = 1024 * 1024;
const READ_BYTES = 16 * 1024;
const SHOWN_CHARACTERS = 200;
/** A shorter part of a URL, such as `v1`, is no secret, and masking it would garble the text. */
const SHORTEST_SECRET = 6;
/** These blame the message. Any other status may be the same for every message, so it must not cost one. */
const REFUSALS = [400, 413, 422];

export interface WebhookMessage {
  readonly id: string;
  readonly body: string;
  readonly contentType: string;
}

export type WebhookAnswer =
  | { readonly kind: 'accepted' }
  /** The message would never be accepted. */
  | { readonly kind: 'refused'; readonly reason: string }
  /** `status` is absent if there was no answer. `waitMs` is what Retry-After asks for. */
  | { readonly kind: 'failed'; readonly reason: string; readonly status?: number; readonly waitMs?: number };

/** Reads the start of a response and drops the rest. The status has already decided the outcome, so this never fails. */
async function startOf({ body }: Response): Promise<string> {
  const chunks: Uint8Array[] = [];
  let size = 0;
  try {
    for await (const chunk of body ?? []) {
      chunks.push(chunk);
      size += chunk.length;
      if (size > READ_BYTES) break;
    }
  } catch {
    return '';
  }
  return Buffer.concat(chunks).toString('utf8', 0, READ_BYTES);
}

/** What a receiver may quote back and nobody may see, longest first: the keys, and the parts of a sealed URL. */
function secretsOf({ webhook_url, api_key, signing_secret }: ConnectionSettings): string[] {
  const url = webhook_url === undefined ? undefined : new URL(webhook_url);
  const path = url ? url.pathname + url.search : '';
  const parts = [path, ...path.split(/[/?&=]/)].flatMap((part) => [part, unescapeUrl(part)]);
  const keys = [api_key ?? [], signing_secret?.split(',') ?? []].flat();
  return [...keys, ...parts.filter(({ length }) => length >= SHORTEST_SECRET)].sort((a, b) => b.length - a.length);
}

export class WebhookClient {
  private readonly signers: readonly Webhook[];

  constructor(private readonly settings: ConnectionSettings) {
    this.signers = settings.signing_secret?.split(',').map((secret) => new Webhook(secret)) ?? [];
  }

  private masked(text: string): string {
    const safe = secretsOf(this.settings).reduce((rest, secret) => rest.replaceAll(secret, '***'), text);
    return safe
      .replace(/[\s\0]+/g, ' ')
      .trim()
      .slice(0, SHOWN_CHARACTERS)
      .toWellFormed();
  }

  /** Each attempt has its own time, and so its own signature, as receivers refuse old ones. */
  private headersFor({ id, body, contentType }: WebhookMessage): Record<string, string> {
    const [now, { api_key }] = [new Date(), this.settings];
    const signatures = this.signers.map((signer) => signer.sign(id, now, body));
    return {
      'content-type': contentType,
      'user-agent': 'Penstock',
      'webhook-id': id,
      'webhook-timestamp': String(Math.floor(now.getTime() / 1000)),
      ...(signatures.length > 0 && { 'webhook-signature': signatures.join(' ') }),
      ...(api_key && { authorization: `Bearer ${api_key}` }),
    };
  }

  /** Makes one attempt. It throws only if `signal` aborts. */
  async post(message: WebhookMessage, signal: AbortSignal): Promise<WebhookAnswer> {
    const size = Buffer.byteLength(message.body);
    if (size > MAX_BODY_BYTES)
      return { kind: 'refused', reason: `it takes ${size} bytes, and a request may have ${MAX_BODY_BYTES}` };
    const { webhook_url, base_url, timeout_in_seconds: seconds = API_DEFAULTS.timeout_in_seconds } = this.settings;
    const stop = new AbortController();
    const abort = (): void => stop.abort(new Error(`there was no answer in ${seconds} seconds`));
    const timer = setTimeout(abort, Number(seconds) * 1000);
    signal.addEventListener('abort', abort);
    try {
      const response = await fetch(present(webhook_url ?? base_url), {
        method: 'POST',
        headers: this.headersFor(message),
        body: message.body,
        // A redirect would take rows and credentials to a host that the user never named.
        redirect: 'manual',
        signal: stop.signal,
      });
      const [{ ok, status, headers }, text] = [response, await startOf(response)];
      if (ok) return { kind: 'accepted' };
      // The body of a redirect names the new URL, which may be as secret as the old.
      const said = status >= 400 ? this.masked(text) : '';
      const reason = `it answered ${status}${said && `: ${said}`}`;
      if (REFUSALS.includes(status)) return { kind: 'refused', reason };
      return { kind: 'failed', reason, status, waitMs: askedWait(headers) };
    } catch (error) {
      signal.throwIfAborted();
      const cause = (error as Error).cause ?? error;
      return { kind: 'failed', reason: this.masked(messageOf(cause) || String((cause as NodeJS.ErrnoException).code)) };
    } finally {
      clearTimeout(timer);
      signal.removeEventListener('abort', abort);
    }
  }
}
