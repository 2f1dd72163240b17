/** Puts the parts together. */

import { mkdir, readFile, realpath } from 'node:fs/promises';
import { hostname } from 'node:os';
import { resolve } from 'node:path';
import { createSecureContext } from 'node:tls';
import type { Logger } from 'pino';
import { explain, messageOf, SqlError } from '../parser/error.ts';
import { sizeCheck } from '../parser/queries/size-check.ts';
import { Connectors } from '../storage/connectors/connectors.ts';
import { Secrets } from '../storage/connectors/secrets.ts';
import { DiskLimit, type DiskLimits } from '../storage/engine/disk-limits.ts';
import { stagingPath } from '../storage/engine/engine.ts';
import { Store } from '../storage/transactions/store.ts';
import { assemble } from './assembly.ts';
import type { OpenSession } from './execution/context.ts';
import { icebergCatalog } from './http/iceberg-catalog.ts';
import { type HttpOptions, listenHttp } from './http/listener.ts';
import { Logins } from './http/logins.ts';
import { monitoring } from './http/monitoring.ts';
import { consolePages } from './http/pages.ts';
import { sqlRoute } from './http/sql.ts';
import { dropTemporary, reclaimTemporary } from './objects/ddl/temporary.ts';
import { verifierFor } from './objects/roles/scram.ts';
import { PgCatalog } from './pg-catalog/pg-catalog.ts';
import { finishUpgrade } from './upgrade.ts';
import { isLoopback, reachedAt } from './wire/addresses.ts';
import { listen } from './wire/listener.ts';
import { PeerAuthentication } from './wire/peers.ts';
import { Spools } from './wire/spools.ts';

interface ServerOptions {
  readonly dataDir: string;
  readonly host: string;
  readonly port: number;
  /** The default is `host` if passwords would not cross the network unencrypted, and otherwise loopback. */
  readonly httpHost?: string;
  /** If absent, the usual port is tried, and the server runs without HTTP if that is taken. */
  readonly httpPort?: number;
  readonly volumeRoots: readonly string[];
  readonly memoryLimit?: string;
  readonly diskLimits?: DiskLimits;
  readonly password?: string;
  readonly tlsCert?: string;
  readonly tlsKey?: string;
  readonly maxConnections: number;
  /** These two are in seconds. */
  readonly loginTimeout: number;
  readonly catalogIdle: number;
  readonly maintenanceSeconds: number;
}

export interface Server {
  readonly port: number;
  readonly httpUrl?: string;
  readonly dataDir: string;
  readonly openSession: OpenSession;
  stop(): Promise<void>;
}

const USUAL_HTTP_PORT = 5455;

async function certificateOf({ tlsCert, tlsKey }: ServerOptions): Promise<HttpOptions['tls']> {
  if (!tlsCert && !tlsKey) return undefined;
  if (!tlsCert || !tlsKey)
    throw new SqlError('invalid_parameter_value', '--tls-cert and --tls-key must be given together');
  try {
    const pair = { cert: await readFile(tlsCert), key: await readFile(tlsKey) };
    createSecureContext(pair);
    return pair;
  } catch (error) {
    throw new SqlError('invalid_parameter_value', `could not use the TLS certificate and key: ${messageOf(error)}`, {
      hint: 'Both must be PEM files, and the key unencrypted.',
    });
  }
}

export async function startServer(options: ServerOptions, log: Logger): Promise<Server> {
  const tls = await certificateOf(options);
  const httpHost = options.httpHost || (tls || isLoopback(options.host) ? options.host : '127.0.0.1');
  const exposed = [options.host, httpHost].find((host) => !isLoopback(host));
  if (!options.password && exposed !== undefined)
    throw new SqlError('invalid_authorization_specification', `refusing to listen on ${exposed} without a password`, {
      hint: 'Set PENSTOCK_PASSWORD.',
    });
  await mkdir(options.dataDir, { recursive: true, mode: 0o700 });
  const dataDir = await realpath(options.dataDir);
  const { memoryLimit, diskLimits } = options;
  const store = await Store.open({ dataDir, memoryLimit, diskLimits, sizeCheck });
  try {
    const folders = { dataDir, roots: options.volumeRoots.map((root) => resolve(root)) };
    const secrets = new Secrets(dataDir);
    const { scheduler, trinoClient, sessions, openSession } = assemble(
      store,
      new Connectors(folders, secrets),
      options.maintenanceSeconds * 1000,
      log,
    );
    // Sessions that a crash ended have left their temporary schemas behind.
    for (const schema of store.head.catalog.all('schema'))
      if (store.head.catalog.temporaryHome(schema)) await dropTemporary(store, schema.name);
    await finishUpgrade(store, log);

    const pgCatalog = new PgCatalog(dataDir, options.catalogIdle * 1000, sessions, log);
    const verifier = options.password ? verifierFor(options.password) : undefined;
    const peers = new PeerAuthentication();
    const listener = await listen(options.host, options.port, {
      maxConnections: options.maxConnections,
      loginMs: options.loginTimeout * 1000,
      catalog: () => store.head.catalog,
      openSession,
      sessions,
      pgCatalog,
      verifier,
      peers,
      tls: tls && createSecureContext(tls),
      spools: new Spools(stagingPath(dataDir), new DiskLimit('spools', dataDir, diskLimits)),
      log,
    });
    const { password, httpPort } = options;
    const logins = new Logins(store, secrets, peers, password && verifier ? { password, verifier } : undefined);
    const routes = [
      icebergCatalog(store, scheduler, trinoClient.leases, logins),
      monitoring(store, listener.attach, logins),
      sqlRoute(listener.attach, logins),
      consolePages(),
    ];
    const http = await listenHttp({
      host: httpHost,
      port: httpPort ?? (options.port && USUAL_HTTP_PORT),
      tls,
      isOpen: !password,
      routes,
      log,
    }).catch(async (error: unknown) => {
      if (httpPort === undefined) return void log.warn({ reason: explain(error) }, 'starting without HTTP');
      await listener.close();
      throw error;
    });
    const httpUrl = http && `${tls ? 'https' : 'http'}://${reachedAt(httpHost)}:${http.port}`;
    const named =
      reachedAt(httpHost) === httpHost || isLoopback(httpHost) ? httpUrl : httpUrl?.replace('127.0.0.1', hostname());
    trinoClient.endpoint = { url: named, hasPassword: Boolean(password) };
    store
      .on('commit', scheduler.wake)
      .on('commit', () =>
        reclaimTemporary(store).catch((error: unknown) => log.warn({ err: error }, 'checkpoint failed')),
      )
      .on('failure', (error) => log.error({ err: error }, 'storage failed; opening the database again'));
    scheduler.wake();
    const stop = async (): Promise<void> => {
      await Promise.all([listener.close(), http?.close(), scheduler.stop(), pgCatalog.close()]);
      await store.close();
    };
    return { port: listener.port, httpUrl, dataDir, openSession, stop };
  } catch (error) {
    await store.close();
    throw error;
  }
}
