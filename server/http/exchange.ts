/** What the HTTP routes share: the form of a request and of its answer. */
import type { IncomingMessage } from 'node:http';
import { SqlError } from '../../parser/error.ts';

const MAX_BODY_BYTES = 2 ** 20;

export interface HttpRequest {
  readonly method: string;
  /** The path's segments, decoded. */
  readonly path: readonly string[];
  readonly query: URLSearchParams;
  readonly message: IncomingMessage;
  /** Aborted when the client goes away, or the server stops. */
  readonly signal: AbortSignal;
}

export interface HttpResponse {
  readonly status?: number;
  readonly type?: string;
  readonly body?: string | Buffer;
  readonly headers?: Readonly<Record<string, string>>;
}

/** A route returns undefined for a path that it does not serve. */
export type Route = (request: HttpRequest) => Promise<HttpResponse | undefined>;

export function json(value: unknown, status = 200): HttpResponse {
  return { status, type: 'application/json', body: JSON.stringify(value) };
}

export async function bodyOf({ message }: HttpRequest): Promise<string> {
  const chunks: Buffer[] = [];
  let size = 0;
  for await (const chunk of message.iterator({ destroyOnReturn: false }) as AsyncIterable<Buffer>) {
    size += chunk.length;
    if (size > MAX_BODY_BYTES) throw new SqlError('configuration_limit_exceeded', 'the request is larger than 1 MiB');
    chunks.push(chunk);
  }
  return Buffer.concat(chunks).toString();
}

/** The HTTP status for an error, by the class of its SQLSTATE. */
export function statusOf(error: unknown): number {
  if (!(error instanceof SqlError)) return 500;
  if (error.code.startsWith('28')) return 401;
  if (error.code === '42501') return 403;
  if (['42P01', '3F000', '42704'].includes(error.code)) return 404;
  return /^(53|57P|58|08)/.test(error.code) && error.code !== '53400' ? 503 : 400;
}
