/** The HTTP port, and the checks that every request passes. */
import { once } from 'node:events';
import { createServer, type IncomingMessage, type ServerResponse } from 'node:http';
import { createServer as createSecureServer } from 'node:https';
import type { AddressInfo } from 'node:net';
import type { Logger } from 'pino';
import { explain, messageOf, SqlError } from '../../parser/error.ts';
import { isLoopback } from '../wire/addresses.ts';
import type { Listener } from '../wire/listener.ts';
import { type HttpResponse, json, type Route, statusOf } from './exchange.ts';

const MAX_SOCKETS = 1000;
const HEADERS = {
  'cache-control': 'no-store',
  'content-security-policy': "default-src 'self'; frame-ancestors 'none'; base-uri 'none'; form-action 'self'",
  'cross-origin-resource-policy': 'same-origin',
  'referrer-policy': 'same-origin',
  'x-content-type-options': 'nosniff',
};

export interface HttpOptions {
  readonly host: string;
  readonly port: number;
  readonly tls?: { readonly cert: Buffer; readonly key: Buffer };
  /** Whether a request that names nobody is let in. */
  readonly isOpen: boolean;
  readonly routes: readonly Route[];
  readonly log: Logger;
}

/**
 * Refuses requests from other sites' pages by their Origin, and DNS rebinding by the Host. The Host matters only on a
 * server with no password, as a browser holds no token for the other name.
 */
function checkSender({ headers }: IncomingMessage, { tls, isOpen }: HttpOptions): void {
  const own = `${tls ? 'https' : 'http'}://${headers.host}`;
  const isKnown = URL.canParse(own) && (!isOpen || isLoopback(new URL(own).hostname.replace(/^\[|\]$/g, '')));
  if (!isKnown)
    throw new SqlError('insufficient_privilege', 'a server with no password answers only to a loopback address');
  const { origin } = headers;
  if (origin !== undefined && !(URL.canParse(origin) && new URL(origin).host === new URL(own).host))
    throw new SqlError('insufficient_privilege', "requests from another site's pages are refused");
}

function partsOf(path: string): string[] {
  try {
    return path.split('/').filter(Boolean).map(decodeURIComponent);
  } catch {
    throw new SqlError('invalid_parameter_value', 'the path is not valid');
  }
}

async function answer(message: IncomingMessage, signal: AbortSignal, options: HttpOptions): Promise<HttpResponse> {
  try {
    checkSender(message, options);
    const [path = '', ...query] = (message.url ?? '').split('?');
    const request = {
      method: message.method ?? '',
      path: partsOf(path),
      query: new URLSearchParams(query.join('?')),
      message,
      signal,
    };
    for (const route of options.routes) {
      const reply = await route(request);
      if (reply) return reply;
    }
    throw new SqlError('undefined_object', 'there is nothing at this address');
  } catch (error) {
    if (!(error instanceof SqlError) && !signal.aborted) options.log.error({ err: error }, 'an HTTP request failed');
    return json({ error: { message: explain(error) } }, statusOf(error));
  }
}

export async function listenHttp(options: HttpOptions): Promise<Listener> {
  const { host, port, tls } = options;
  const running = new Set<Promise<void>>();
  const serve = (message: IncomingMessage, response: ServerResponse): void => {
    const stop = new AbortController();
    response.on('close', () => stop.abort(new SqlError('query_canceled', 'the client has gone')));
    const served = answer(message, stop.signal, options).then(({ status = 200, type, body, headers }) => {
      running.delete(served);
      response
        .writeHead(status, { ...HEADERS, ...(type && { 'content-type': `${type}; charset=utf-8` }), ...headers })
        .end(body);
    });
    running.add(served);
  };
  const server = tls ? createSecureServer(tls, serve) : createServer(serve);
  server.maxConnections = MAX_SOCKETS;
  await once(server.listen(port, host), 'listening').catch((error: unknown) => {
    throw new SqlError('io_error', `could not listen on ${host}:${port}: ${messageOf(error)}`, {
      hint: 'Choose another --http-port or --http-host.',
    });
  });
  return {
    port: (server.address() as AddressInfo).port,
    async close() {
      server.close();
      server.closeAllConnections();
      await Promise.all(running);
    },
  };
}
