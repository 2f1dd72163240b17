/** The simple and the extended query protocol, over one session. */
import { SqlError, unsupported } from '../../parser/error.ts';
import { parseScript } from '../../parser/parse.ts';
import type { Expr } from '../../parser/query.ts';
import type { Statement } from '../../parser/statement.ts';
import { inferParameters, placeholder, resultColumns } from '../session/describe.ts';
import { isReading, type Session } from '../session/session.ts';
import { type Fields, type Inbox, violation } from './inbox.ts';
import type { Outbox } from './outbox.ts';
import { decodeText, parameterValue } from './parameters.ts';
import { Results } from './results.ts';
import { parameterType, postgresType, TEXT_OID } from './types.ts';

interface Prepared {
  readonly text: string;
  /** Absent for an empty query. */
  readonly statement?: Statement;
  /** Zero where the type is still open. */
  oids: readonly number[];
}

interface Portal {
  readonly text: string;
  readonly statement?: Statement;
  readonly parameters: readonly Expr[];
  /** Stops this portal's work, across all its Execute messages. */
  readonly stop: AbortController;
  started?: { readonly tag?: string; readonly results?: Results };
}

export class Queries {
  /** The client's text for the message in hand, which an error's position points into. */
  text?: string;
  private readonly prepared = new Map<string, Prepared>();
  private readonly portals = new Map<string, Portal>();
  private running?: Portal;

  constructor(
    private readonly session: Session,
    private readonly inbox: Inbox,
    private readonly outbox: Outbox,
    private readonly spoolDir: string,
  ) {}

  /** Stops the statement that is running, if any. */
  cancel(reason: SqlError): void {
    this.running?.stop.abort(reason);
  }

  private async working<T>(portal: Portal, work: () => Promise<T>): Promise<T> {
    const limit = this.session.settings.timeout('statement_timeout');
    const timer =
      limit &&
      setTimeout(
        () => this.cancel(new SqlError('query_canceled', 'canceling statement due to statement timeout')),
        limit,
      );
    this.running = portal;
    this.text = portal.text;
    try {
      return await work();
    } finally {
      this.running = undefined;
      clearTimeout(timer);
    }
  }

  private async start(portal: Portal, statement: Statement, more: boolean): Promise<NonNullable<Portal['started']>> {
    if (portal.started) return portal.started;
    // An open result occupies its transaction's connection, and none outlives the transaction.
    const ends = statement.kind === 'commit' || statement.kind === 'rollback';
    for (const other of this.portals.values())
      await (ends ? other.started?.results?.close() : other.started?.results?.spool());
    if (ends) this.portals.clear();
    const { tag, rows } = await this.session.execute(statement, portal.parameters, portal.stop.signal, more);
    portal.started = { tag, results: rows && new Results(rows, this.spoolDir) };
    return portal.started;
  }

  async simple(fields: Fields): Promise<void> {
    const bytes = fields.terminated();
    fields.end();
    const text = decodeText(bytes);
    this.text = text;
    const { statements } = await parseScript(text);
    if (statements.length === 0) this.outbox.signal('emptyQuery');
    for (const [i, statement] of statements.entries()) {
      const portal: Portal = { text, statement, parameters: [], stop: new AbortController() };
      const isLast = i === statements.length - 1;
      await this.working(portal, async () => {
        const { tag, results } = await this.start(portal, statement, !isLast);
        if (results) this.outbox.rowDescription(results.columns);
        const sent = await results?.send(this.outbox, Infinity, portal.stop.signal).finally(() => results.close());
        if (isLast) await this.sync();
        this.outbox.commandComplete(tag ?? `SELECT ${sent}`);
      });
    }
  }

  async parse(fields: Fields): Promise<void> {
    const [name, bytes, declared] = [fields.string(), fields.terminated(), fields.list(() => fields.int32())];
    fields.end();
    if (name && this.prepared.has(name))
      throw new SqlError('duplicate_prepared_statement', `prepared statement "${name}" already exists`);
    this.prepared.delete(name);
    const text = decodeText(bytes);
    this.text = text;
    const { statements, parameterCount } = await parseScript(text);
    if (statements.length > 1)
      throw new SqlError('syntax_error', 'cannot insert multiple commands into a prepared statement');
    if (parameterCount > 0xffff)
      throw new SqlError('undefined_parameter', 'a statement takes at most 65535 parameters');
    this.session.checkUsable(statements[0]);
    const oids = Array.from({ length: Math.max(parameterCount, declared.length) }, (_, i) => declared[i] ?? 0);
    this.prepared.set(name, { text, statement: statements[0], oids });
    this.outbox.signal('parseComplete');
  }

  private statementNamed(name: string): Prepared {
    const prepared = this.prepared.get(name);
    if (!prepared) throw new SqlError('invalid_sql_statement_name', `prepared statement "${name}" does not exist`);
    return prepared;
  }

  private portalNamed(name: string): Portal {
    const portal = this.portals.get(name);
    if (!portal) throw new SqlError('invalid_cursor_name', `portal "${name}" does not exist`);
    return portal;
  }

  async bind(fields: Fields): Promise<void> {
    const [name, source, formats] = [fields.string(), fields.string(), fields.list(() => fields.int16())];
    const values = fields.list(() => {
      const length = fields.int32();
      return length === -1 ? undefined : fields.bytes(length);
    });
    const resultFormats = fields.list(() => fields.int16());
    fields.end();
    const { text, statement, oids } = this.statementNamed(source);
    this.session.checkUsable(statement);
    if (values.length !== oids.length || (formats.length > 1 && formats.length !== values.length)) {
      throw new BindMismatch(
        'protocol_violation',
        `bind message supplies ${values.length} parameters, but prepared statement "${source}" requires ${oids.length}`,
      );
    }
    if (
      resultFormats.some((format) => format !== 0) &&
      statement &&
      (isReading(statement) || statement.kind === 'copy')
    ) {
      throw unsupported('the binary result format', { hint: 'Ask the driver for text results.' });
    }
    if (name && this.portals.has(name)) throw new SqlError('duplicate_cursor', `portal "${name}" already exists`);
    const parameters = values.map((value, i) => parameterValue(value, oids[i] ?? 0, (formats[i] ?? formats[0]) === 1));
    await this.closePortal(name);
    this.portals.set(name, { text, statement, parameters, stop: new AbortController() });
    this.outbox.signal('bindComplete');
  }

  /** Whether the client means more work to share this statement's transaction. Postgres commits only at Sync. */
  private async moreFollows(skip: number): Promise<boolean> {
    return (await this.inbox.peek(skip))?.type !== 'S';
  }

  async describe(fields: Fields): Promise<void> {
    const [kind, name] = [fields.bytes(1).toString(), fields.string()];
    fields.end();
    if (kind === 'S') return this.describeStatement(this.statementNamed(name));
    if (kind !== 'P') throw violation(`invalid DESCRIBE message subtype "${kind}"`);
    const portal = this.portalNamed(name);
    const { statement } = portal;
    await this.working(portal, async () => {
      // A query that is about to be executed is started now, which saves binding it twice.
      const starts = statement && isReading(statement) && (await this.inbox.peek())?.type === 'E';
      const columns = starts
        ? (await this.start(portal, statement, await this.moreFollows(1))).results?.columns
        : statement && (await resultColumns(this.session, statement, portal.parameters));
      this.outbox.rowDescription(columns);
    });
  }

  private async describeStatement(prepared: Prepared): Promise<void> {
    const { statement } = prepared;
    this.text = prepared.text;
    this.session.checkUsable(statement);
    if (statement && prepared.oids.includes(0)) {
      const inferred = await inferParameters(this.session, statement);
      prepared.oids = prepared.oids.map((oid, i) => {
        const type = inferred.get(i + 1);
        return oid || (type ? postgresType(type).oid : TEXT_OID);
      });
    }
    const columns =
      statement &&
      (await resultColumns(
        this.session,
        statement,
        prepared.oids.map((oid) => placeholder(parameterType(oid))),
      ));
    this.outbox.parameterDescription(prepared.oids);
    this.outbox.rowDescription(columns);
  }

  async execute(fields: Fields): Promise<void> {
    const [name, most] = [fields.string(), fields.int32()];
    fields.end();
    const portal = this.portalNamed(name);
    const { statement } = portal;
    if (!statement) return this.outbox.signal('emptyQuery');
    this.session.checkUsable(statement);
    const more = await this.moreFollows(0);
    await this.working(portal, async () => {
      const { tag, results } = await this.start(portal, statement, more);
      const sent = await results?.send(this.outbox, most > 0 ? most : Infinity, portal.stop.signal);
      if (most > 0 && sent === most) this.outbox.signal('portalSuspended');
      else this.outbox.commandComplete(tag ?? `SELECT ${sent}`);
    });
  }

  async close(fields: Fields): Promise<void> {
    const [kind, name] = [fields.bytes(1).toString(), fields.string()];
    fields.end();
    if (kind !== 'S' && kind !== 'P') throw violation(`invalid CLOSE message subtype "${kind}"`);
    if (kind === 'S') this.prepared.delete(name);
    else await this.closePortal(name);
    this.outbox.signal('closeComplete');
  }

  private async closePortal(name: string): Promise<void> {
    await this.portals.get(name)?.started?.results?.close();
    this.portals.delete(name);
  }

  async closePortals(): Promise<void> {
    for (const name of [...this.portals.keys()]) await this.closePortal(name);
  }

  /** Ends the implicit transaction, if the client is not inside one of its own. */
  async sync(): Promise<void> {
    if (this.session.status === 'idle') await this.closePortals();
    await this.session.finish();
  }
}

/** The one protocol violation after which, as in Postgres, the connection lives on. */
export class BindMismatch extends SqlError {}
