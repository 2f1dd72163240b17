/** One client's connection, from its first byte to its last. Nothing that it sends can affect another. */

import { randomInt } from 'node:crypto';
import type { Duplex } from 'node:stream';
import { type SecureContext, TLSSocket } from 'node:tls';
import type { Logger } from 'pino';
import { diskFull } from '../../parser/engine-error.ts';
import { failedWith, messageOf, present, SqlError, unsupported } from '../../parser/error.ts';
import type { Catalog } from '../../storage/catalog/catalog.ts';
import type { Role } from '../../storage/catalog/objects.ts';
import type { SessionOptions } from '../execution/context.ts';
import type { Verifier } from '../objects/roles/scram.ts';
import type { PgCatalog } from '../pg-catalog/pg-catalog.ts';
import { MessageReader, violation } from '../protocol.ts';
import type { Activity } from '../session/activity.ts';
import type { Session } from '../session/session.ts';
import { isLoopback } from './addresses.ts';
import { type FrontendMessage, Inbox } from './inbox.ts';
import { Outbox } from './outbox.ts';
import type { PeerAuthentication, SocketAddresses } from './peers.ts';
import { BindMismatch, QueryProtocol } from './queries.ts';
import type { Spools } from './spools.ts';
import { greet, type StartupResult } from './startup.ts';

/** Sessions allowed beyond the limit, so that a superuser can still get in and make room. */
const RESERVED_SESSIONS = 3;
const STATES = {
  idle: 'idle',
  'in transaction': 'idle in transaction',
  failed: 'idle in transaction (aborted)',
} as const;
const CLOSE_GRACE_MS = 1000;
const ALPN_PROTOCOL = 'postgresql';
const HANDLERS = { Q: 'simple', P: 'parse', B: 'bind', D: 'describe', E: 'execute', C: 'close', S: 'sync' } as const;
/** Flush, a function call, and the COPY messages that Postgres ignores outside a COPY. */
const OTHER_TYPES = 'HFdcf';

export interface ConnectionOptions {
  readonly catalog: () => Catalog;
  readonly openSession: (options: SessionOptions) => Session;
  /** By process id, every client that has logged in. */
  readonly sessions: Map<number, Activity>;
  readonly pgCatalog: PgCatalog;
  readonly verifier?: Verifier;
  readonly peers: PeerAuthentication;
  readonly tls?: SecureContext;
  readonly spools: Spools;
  readonly log: Logger;
  readonly cancel: (processId: number, secret: number) => void;
  readonly maxConnections: number;
  /** How long a client has to log in. */
  readonly loginMs: number;
}

export class ClientConnection {
  readonly secret = randomInt(2 ** 31);
  private readonly inbox: Inbox;
  private readonly outbox: Outbox;
  private queries?: QueryProtocol;
  private readonly reported = new Map<string, string>();
  private ended = false;
  private isHandling = false;

  /** Whether the client began with a TLS handshake, and did not ask first. */
  private isDirectTls = false;

  constructor(
    private socket: Duplex & SocketAddresses,
    private readonly processId: number,
    private readonly options: ConnectionOptions,
    /** For a client in this process, the role that it has logged in as already. */
    private readonly vouchedFor?: string,
  ) {
    this.inbox = new Inbox(socket);
    this.outbox = new Outbox(socket);
    this.watch();
  }

  private watch(): void {
    // A reset is followed by 'close', which is all that matters here. A failed handshake is not.
    const { socket } = this;
    socket.on('error', () => socket.destroy());
    socket.on('close', () => this.end(new SqlError('query_canceled', 'the client went away')));
  }

  private startTls(): boolean {
    const { tls: secureContext } = this.options;
    if (!secureContext || this.socket instanceof TLSSocket) return false;
    this.inbox.switchTo(() => {
      if (!this.isDirectTls) this.socket.write('S');
      this.socket = new TLSSocket(this.socket, { isServer: true, secureContext, ALPNProtocols: [ALPN_PROTOCOL] });
      return this.socket;
    }, this.isDirectTls);
    this.outbox.socket = this.socket;
    this.watch();
    return true;
  }

  private checkTransport(): void {
    const { socket, options } = this;
    // Without ALPN, a client of another protocol that shares the certificate could be led here.
    if (this.isDirectTls && socket instanceof TLSSocket && socket.alpnProtocol !== ALPN_PROTOCOL)
      throw violation(`a direct TLS connection must ask for the ALPN protocol "${ALPN_PROTOCOL}"`);
    if (
      options.tls &&
      this.vouchedFor === undefined &&
      !(socket instanceof TLSSocket) &&
      !isLoopback(socket.remoteAddress ?? '')
    )
      throw new SqlError(
        'invalid_authorization_specification',
        'this server takes only TLS connections from other machines',
        { hint: 'Connect with sslmode=require.' },
      );
  }

  private admit({ name: user, superuser }: Role): void {
    const {
      socket,
      options: { sessions, maxConnections },
    } = this;
    if (sessions.size >= maxConnections + (superuser ? RESERVED_SESSIONS : 0))
      throw new SqlError('too_many_connections', 'sorry, too many clients already', {
        hint: `The server takes ${maxConnections}. See --max-connections.`,
      });
    const now = Date.now();
    sessions.set(this.processId, {
      pid: this.processId,
      user,
      address: socket.remoteAddress?.replace(/%.*/, ''),
      port: socket.remotePort,
      serverAddress: socket.localAddress?.replace(/%.*/, ''),
      serverPort: socket.localPort,
      startedAt: now,
      changedAt: now,
      application: '',
      state: 'idle',
      query: '',
      stop: (terminate) =>
        terminate
          ? this.end(new SqlError('admin_shutdown', 'terminating connection due to administrator command'))
          : this.cancel(),
    });
  }

  private get activity(): Activity {
    return present(this.options.sessions.get(this.processId));
  }

  cancel(): void {
    const { queries } = this;
    // As in Postgres, a cancel does nothing only while the server waits for the client's next message.
    if (!queries || !(this.isHandling || this.inbox.hasMore)) return;
    queries.pendingCancel = new SqlError('query_canceled', 'canceling statement due to user request');
    queries.cancel(queries.pendingCancel);
  }

  /** Tells the client why, stops its statement and hangs up. */
  end(reason?: SqlError): void {
    if (this.ended) return;
    this.ended = true;
    if (reason) this.outbox.error('FATAL', reason);
    if (reason) this.queries?.cancel(reason);
    this.socket.end(() => this.socket.destroy());
    setTimeout(() => this.socket.destroy(), CLOSE_GRACE_MS).unref();
  }

  private asSqlError(error: unknown): SqlError {
    if (error instanceof RangeError && error.message.includes('call stack'))
      return new SqlError('statement_too_complex', 'the statement nests too deeply');
    if (error instanceof SqlError && error.condition !== 'internal_error') return error;
    const full = error instanceof SqlError ? undefined : diskFull(error);
    if (full) return full;
    this.options.log.error({ err: error }, 'internal error');
    return error instanceof SqlError ? error : new SqlError('internal_error', messageOf(error));
  }

  private async within<T>(milliseconds: number | undefined, reason: () => SqlError, work: Promise<T>): Promise<T> {
    const timer = milliseconds && setTimeout(() => this.end(reason()), milliseconds);
    return work.finally(() => clearTimeout(timer));
  }

  private async greet(): Promise<StartupResult | undefined> {
    const { inbox, outbox, options } = this;
    this.isDirectTls = await inbox.opensWithTls();
    if (this.isDirectTls && !this.startTls()) throw violation('this server has no TLS certificate');
    return greet(inbox, outbox, {
      verifier: options.verifier,
      vouchedFor: this.vouchedFor,
      startTls: () => this.startTls(),
      catalog: options.catalog,
      checkTransport: () => this.checkTransport(),
      checkPeer: (user) => options.peers.check(this.socket, user),
      admit: (role) => this.admit(role),
    });
  }

  async serve(): Promise<void> {
    const { inbox, outbox, options } = this;
    try {
      const greeting = await this.within(
        options.loginMs,
        () => violation('timed out waiting for the client to log in'),
        this.greet(),
      );
      if (greeting?.kind === 'cancel') options.cancel(greeting.processId, greeting.secret);
      if (greeting?.kind !== 'session') return;
      const { activity } = this;
      const session = options.openSession({
        login: greeting.user,
        pid: this.processId,
        settings: greeting.settings,
        notice(notice) {
          outbox.notice(notice);
          outbox.flush();
        },
        onProgress(progress) {
          activity.remote = progress;
        },
      });
      for (const name of greeting.asked) session.control.change(name, (settings) => settings);
      const queries = new QueryProtocol(session, options.pgCatalog, activity, inbox, outbox, options.spools);
      this.queries = queries;
      outbox.backendKey(this.processId, this.secret);
      this.ready(session);
      await this.serveMessages(session, queries).finally(async () => {
        await queries.portals.closeAll();
        await session.close();
      });
    } catch (error) {
      this.end(this.asSqlError(error));
    } finally {
      options.sessions.delete(this.processId);
      this.end();
    }
  }

  private ready({ control: { settings, status } }: Session): void {
    const { activity } = this;
    Object.assign(activity, {
      state: STATES[status],
      changedAt: Date.now(),
      application: settings.show('application_name').value,
    });
    if (status === 'idle') activity.transactionAt = undefined;
    for (const [name, value] of settings.reported) {
      if (this.reported.get(name) !== value) this.outbox.parameterStatus(name, value);
      this.reported.set(name, value);
    }
    this.outbox.ready(status);
  }

  private async nextMessage(session: Session): Promise<FrontendMessage | undefined> {
    const limit = session.control.holdsTransaction
      ? session.control.settings.timeout('idle_in_transaction_session_timeout')
      : undefined;
    const reason = (): SqlError =>
      new SqlError('idle_in_transaction_session_timeout', 'terminating connection due to idle-in-transaction timeout');
    // A client that sends and never reads must not make us hoard its answers.
    return this.within(
      limit,
      reason,
      Promise.resolve(this.outbox.backlog()).then(() => this.inbox.next()),
    );
  }

  private async serveMessages(session: Session, queries: QueryProtocol): Promise<void> {
    // After an error in the extended protocol, everything up to Sync is dropped.
    let skipping = false;
    for (
      let message = await this.nextMessage(session);
      message && message.type !== 'X' && !this.ended;
      message = await this.nextMessage(session)
    ) {
      const { type, body } = message;
      const handler = Object.hasOwn(HANDLERS, type) ? HANDLERS[type as keyof typeof HANDLERS] : undefined;
      if (!handler && !OTHER_TYPES.includes(type))
        throw violation(`invalid frontend message type ${type.charCodeAt(0)}`);
      if (skipping && type !== 'S') continue;
      const endsExchange = 'QSF'.includes(type);
      skipping = false;
      queries.text = undefined;
      this.isHandling = true;
      try {
        if (handler) await queries[handler](new MessageReader(body));
        else if (type === 'F') throw unsupported('the function call protocol');
        else this.outbox.flush();
      } catch (error) {
        if (this.ended || (failedWith(error, 'protocol_violation') && !(error instanceof BindMismatch))) throw error;
        await queries.portals.endTransaction(false);
        await session.control.fail();
        this.outbox.error('ERROR', this.asSqlError(error), queries.text);
        skipping = !endsExchange;
      }
      this.isHandling = false;
      if (endsExchange) {
        queries.pendingCancel = undefined;
        this.ready(session);
      }
    }
  }
}
