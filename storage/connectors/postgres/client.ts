/** A connection to a PostgreSQL server, on which values are always printed and read in the same way. */

import { connect, Socket, type SocketConstructorOpts } from 'node:net';
import type { ConnectionOptions } from 'node:tls';
import pg from 'pg';
import { serialize } from 'pg-protocol';
import { type Condition, failedWith, messageOf, SqlError } from '../../../parser/error.ts';
import type { ConnectionSettings } from '../../catalog/objects.ts';

const CONNECT_MS = 10_000;
const KEEP_ALIVE_MS = 10_000;
/** These override whatever the role or the database has set. With `row_security` off, a policy fails a read instead of hiding rows. */
const SESSION = {
  client_encoding: 'UTF8',
  DateStyle: 'ISO,YMD',
  IntervalStyle: 'postgres',
  TimeZone: 'UTC',
  extra_float_digits: 3,
  bytea_output: 'hex',
  standard_conforming_strings: 'on',
  row_security: 'off',
  jit: 'off',
  statement_timeout: 0,
  idle_in_transaction_session_timeout: 0,
};
const CONDITIONS: readonly (readonly [state: RegExp, Condition])[] = [
  [/^(28|42501)/, 'insufficient_privilege'],
  [/^(08|57P|53300|3D000)/, 'connection_failure'],
  [/^22/, 'data_exception'],
  [/^23/, 'integrity_constraint_violation'],
  [/^55006/, 'object_in_use'],
];

/** An error that PostgreSQL itself sent. `state` is its SQLSTATE there. */
export class PostgresError extends SqlError {
  readonly state: string;

  constructor(what: string, { code = '', message, detail, hint }: pg.DatabaseError) {
    const condition = CONDITIONS.find(([state]) => state.test(code))?.[1] ?? 'object_not_in_prerequisite_state';
    super(condition, `could not ${what}: ${message}`, { detail, hint });
    this.state = code;
  }
}

/** The modes mean what they do in libpq, where a given authority is checked under any of them. */
function tlsOptions({ ssl_mode, ssl_ca, ssl_certificate, ssl_key }: ConnectionSettings): ConnectionOptions | false {
  if (ssl_mode === 'disable') return false;
  return {
    ca: ssl_ca,
    cert: ssl_certificate,
    key: ssl_key,
    rejectUnauthorized: ssl_ca !== undefined || ssl_mode === 'verify-full',
    ...(ssl_mode !== 'verify-full' && { checkServerIdentity: () => undefined }),
  };
}

export interface ClientOptions {
  readonly signal?: AbortSignal;
  /** A replication connection takes SQL too, but no parameters. */
  readonly isReplication?: boolean;
  /** The longest that a statement may go unanswered. The connection then ends. */
  readonly timeoutMs?: number;
}

export class PostgresClient {
  /** The driver's client, for COPY and replication. Pass its errors through `failure`. */
  readonly driver: pg.Client;
  /** Why the connection has ended, once it has. */
  ended?: unknown;

  private running = 0;

  private constructor(settings: ConnectionSettings, { isReplication, timeoutMs }: ClientOptions) {
    const config = {
      host: settings.host,
      port: Number(settings.port ?? 5432),
      database: settings.database,
      user: settings.user,
      // The driver would otherwise take the password of the server's own environment.
      password: () => settings.password ?? Promise.reject(new Error('it asks for a PASSWORD')),
      ssl: tlsOptions(settings),
      application_name: 'penstock',
      options: Object.entries(SESSION)
        .map(([name, value]) => `-c ${name}=${value}`)
        .join(' '),
      replication: isReplication ? 'database' : 'false',
      // With no buffer of its own, a socket that is paused stops reading at once.
      stream: isReplication ? () => new Socket({ readableHighWaterMark: 0 } as SocketConstructorOpts) : undefined,
      connectionTimeoutMillis: CONNECT_MS,
      query_timeout: timeoutMs,
      keepAlive: true,
      keepAliveInitialDelayMillis: KEEP_ALIVE_MS,
    };
    this.driver = new pg.Client(config).on('error', (error) => {
      this.ended ??= error;
    });
  }

  static async open(settings: ConnectionSettings, options: ClientOptions = {}): Promise<PostgresClient> {
    const client = new PostgresClient(settings, options);
    const what = `connect to PostgreSQL at ${settings.host}:${settings.port ?? 5432}`;
    try {
      await client.attempt(what, options.signal, () => client.driver.connect());
      return client;
    } catch (error) {
      client.close();
      const mayBePlain = (settings.ssl_mode ?? 'prefer') === 'prefer' && !settings.ssl_ca && !settings.ssl_key;
      if (!mayBePlain) throw error;
      const inPlain = (): Promise<PostgresClient> => PostgresClient.open({ ...settings, ssl_mode: 'disable' }, options);
      if (messageOf(error).includes('does not support SSL')) return inPlain();
      // pg_hba.conf may have a line only for connections without TLS.
      if (error instanceof PostgresError && error.state === '28000')
        return inPlain().catch(() => Promise.reject(error));
      throw error;
    }
  }

  /** The error to show for one of the driver's. `what` completes "could not ...". */
  failure(what: string, error: unknown): SqlError {
    if (error instanceof SqlError) return error;
    if (error instanceof pg.DatabaseError) return new PostgresError(what, error);
    const cause = messageOf(this.ended ?? error) || (error as NodeJS.ErrnoException).code;
    return new SqlError('connection_failure', `could not ${what}: ${cause}`);
  }

  /** Runs work on the driver. If `signal` aborts meanwhile, the connection is closed. */
  async attempt<T>(what: string, signal: AbortSignal | undefined, work: () => Promise<T>): Promise<T> {
    signal?.throwIfAborted();
    const close = (): void => this.close();
    signal?.addEventListener('abort', close);
    this.running++;
    try {
      return await work();
    } catch (error) {
      const failure = signal?.aborted ? signal.reason : this.failure(what, error);
      if (failedWith(failure, 'connection_failure')) this.close();
      throw failure;
    } finally {
      this.running--;
      signal?.removeEventListener('abort', close);
    }
  }

  /** Runs one statement, and gives its rows. */
  async rows<Row extends pg.QueryResultRow>(
    what: string,
    query: string | pg.QueryConfig,
    signal?: AbortSignal,
  ): Promise<Row[]> {
    return (await this.attempt(what, signal, () => this.driver.query<Row>(query))).rows;
  }

  /** A backend that waits for a lock, or for a slot's snapshot, does not notice that its client has gone. */
  private cancel(): void {
    const { host, port, processID, secretKey } = this.driver as pg.Client & { processID?: number; secretKey: number };
    if (!processID) return;
    const socket = connect(port, host).on('error', () => {});
    socket.setTimeout(CONNECT_MS, () => socket.destroy()).end(serialize.cancel(processID, secretKey));
  }

  /** Ends the connection without waiting for the server. Whatever runs on it fails. */
  close(): void {
    if (!this.ended && this.running > 0) this.cancel();
    if (!this.ended) this.driver.connection.end();
    this.ended ??= new Error('the connection was closed');
    this.driver.connection.stream.destroy();
  }
}
