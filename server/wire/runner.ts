/** Starts a portal's statement. Those that concern portals or the COPY sub-protocol are run here, and the rest by the session. */

import { rm } from 'node:fs/promises';
import { present, SqlError, unsupported } from '../../parser/error.ts';
import { cast, NULL, select } from '../../parser/tree/build.ts';
import type { CopyIn } from '../../parser/tree/copy.ts';
import type { Expr } from '../../parser/tree/query.ts';
import type { ClientStatement, PortalStatement, RowQuery, Statement } from '../../parser/tree/statement.ts';
import { contains, mapInTurn } from '../../parser/tree/walk.ts';
import { resolveTarget } from '../../planner/catalog/names.ts';
import { Options, readDuration } from '../../planner/catalog/options.ts';
import { namedColumns } from '../../planner/writes/columns.ts';
import { parameterType } from '../execution/postgres-types.ts';
import type { BindArguments, PgCatalog } from '../pg-catalog/pg-catalog.ts';
import type { ResultColumn } from '../protocol.ts';
import { resultColumns } from '../session/describe.ts';
import type { Session } from '../session/session.ts';
import { binaryCopyReader, binaryCopyWriter } from './binary-copy.ts';
import { copyEncoder, receiveCopy, titleRow } from './copy-data.ts';
import { copyLines } from './copy-lines.ts';
import type { Inbox } from './inbox.ts';
import { SubscriptionSender } from './live-results.ts';
import type { Outbox } from './outbox.ts';
import type { Portal, PortalResult, Portals } from './portals.ts';
import { type EncodedRows, encoded, ResultSender, resultColumn } from './results.ts';
import { isBinary } from './rows.ts';
import type { Spools } from './spools.ts';

type PortalCommand<K extends PortalStatement['kind']> = Extract<PortalStatement, { kind: K }>;

/** The arguments of an EXECUTE, for a query of the catalog. */
function asArguments(parameters: readonly Expr[]): BindArguments {
  const values = parameters.map((parameter) => {
    const value = parameter.kind === 'cast' ? parameter.operand : parameter;
    if (value.kind !== 'literal') throw unsupported('an expression as a parameter of a catalog query');
    return { bytes: value.type === 'null' ? undefined : Buffer.from(value.text), binary: false };
  });
  return { oids: [], values };
}

function unfetchable(name: string): SqlError {
  return new SqlError('object_not_in_prerequisite_state', `portal "${name}" cannot be fetched from`);
}

export class PortalRunner {
  constructor(
    private readonly session: Session,
    private readonly pgCatalog: PgCatalog,
    private readonly portals: Portals,
    private readonly inbox: Inbox,
    private readonly outbox: Outbox,
    private readonly spools: Spools,
  ) {}

  /** The statement that an EXECUTE names. Another EXECUTE is refused, as it could lead back to the first. */
  private executed({ name }: PortalCommand<'execute'>): ClientStatement {
    const { statement } = this.portals.statement(name);
    if (!statement || statement.kind === 'execute') throw unsupported('EXECUTE of this statement');
    return statement;
  }

  /** The cursor that a FETCH names. It must hold a query, so it is never the FETCH's own portal. */
  private cursor(name: string): Portal {
    const cursor = this.portals.get(name, 'cursor');
    if (!['query', 'catalog query', 'subscribe'].includes(cursor.statement?.kind ?? '')) throw unfetchable(name);
    return cursor;
  }

  /** Undefined for a statement that returns no rows. */
  async columns({
    statement,
    parameters,
    args,
    stop,
  }: Omit<Portal, 'text' | 'formats'>): Promise<readonly ResultColumn[] | undefined> {
    switch (statement?.kind) {
      case 'fetch': {
        const cursor = this.cursor(statement.name);
        return statement.verb === 'MOVE' ? undefined : (cursor.started?.results?.columns ?? this.columns(cursor));
      }
      case 'execute':
        return this.columns({
          statement: this.executed(statement),
          parameters: await this.argumentsOf(statement, parameters),
          stop,
        });
      case 'catalog query':
        return (await this.pgCatalog.ask(this.session, statement, { oids: args?.oids ?? [] }, stop.signal)).columns;
      default:
        return statement && (await resultColumns(this.session, statement, parameters))?.map(resultColumn);
    }
  }

  /** With `more`, further statements are to share this one's transaction. */
  async start(portal: Portal, more: boolean): Promise<PortalResult> {
    portal.started ??= await this.run(portal, present(portal.statement), more);
    return portal.started;
  }

  private async run(portal: Portal, statement: ClientStatement, more: boolean): Promise<PortalResult> {
    const { portals, session } = this;
    session.control.checkUsable(statement);
    switch (statement.kind) {
      case 'prepare':
        portals.checkUnprepared(statement.name);
        portals.prepared.set(statement.name, {
          ...statement,
          text: portal.text,
          oids: Array(statement.parameterCount).fill(0),
        });
        return { tag: 'PREPARE' };
      case 'execute': {
        const parameters = await this.argumentsOf(statement, portal.parameters);
        return this.run({ ...portal, parameters }, this.executed(statement), more).catch((error: unknown) => {
          // The error's position refers to the prepared text, and not to the EXECUTE, so it is dropped.
          throw error instanceof SqlError
            ? new SqlError(error.condition, error.message, { ...error.fields, at: undefined })
            : error;
        });
      }
      case 'deallocate':
        if (statement.name === undefined) portals.prepared.clear();
        else if (portals.statement(statement.name)) portals.prepared.delete(statement.name);
        return { tag: statement.name === undefined ? 'DEALLOCATE ALL' : 'DEALLOCATE' };
      case 'close':
        if (statement.name === undefined) await portals.closeAll((other) => other === portal);
        else if (portals.get(statement.name, 'cursor')) await portals.close(statement.name);
        return { tag: statement.name === undefined ? 'CLOSE CURSOR ALL' : 'CLOSE CURSOR' };
      case 'discard':
        if (statement.tag === 'DISCARD ALL' || statement.tag === 'DISCARD TEMP') await session.discardTemporary();
        if (statement.tag === 'DISCARD ALL') await this.discardAll(portal);
        return { tag: statement.tag };
      case 'declare':
        return this.declare(portal, statement, more);
      case 'fetch':
        return this.fetch(portal, statement);
      case 'copy out':
        return this.copyOut(portal, statement, more);
      case 'copy in':
        return this.copyIn(portal, statement, more);
      default:
        return this.inSession(portal, statement, more);
    }
  }

  private async inSession(
    portal: Portal,
    statement: Statement | RowQuery,
    more: boolean,
    recode?: (rows: Buffer) => Buffer,
  ): Promise<PortalResult> {
    const { portals, session } = this;
    const { kind } = statement;
    const since =
      kind === 'savepoint' && statement.verb === 'ROLLBACK'
        ? session.control.block?.serialOf(statement.name)
        : undefined;
    if (since) await portals.closeAll(({ held, saves = 0 }) => held === 'committed' || saves < since);
    if (kind === 'commit' || kind === 'rollback')
      await portals.endTransaction(kind === 'commit' && session.control.status !== 'failed');
    else if (kind === 'savepoint' ? session.control.block?.usesEngineFor(statement.verb) : kind !== 'set')
      await portals.spool(portal.stop.signal);
    const results = (rows: EncodedRows): ResultSender => new ResultSender(rows, this.spools, portal.formats, recode);
    if (statement.kind === 'subscribe') {
      const { zone } = session.control.settings;
      const columns = present(await this.columns({ ...portal, statement }));
      return {
        results: new SubscriptionSender(await session.subscribe(statement), columns, portal.formats, (rows) =>
          results(encoded(rows, portal.formats, zone)),
        ),
      };
    }
    if (statement.kind === 'catalog query') {
      const { columns, batch } = await this.pgCatalog.ask(
        session,
        statement,
        { ...(portal.args ?? asArguments(portal.parameters)), formats: portal.formats },
        portal.stop.signal,
      );
      const batches = batch.rows > 0 ? [batch] : [];
      return { results: results({ columns, next: async () => batches.pop(), close: () => {} }) };
    }
    const { tag, rows } = await session.execute(statement, portal.parameters, portal.stop.signal, more);
    return { tag, results: rows && results(encoded(rows, portal.formats, session.control.settings.zone)) };
  }

  private async argumentsOf({ name, args }: PortalCommand<'execute'>, parameters: readonly Expr[]): Promise<Expr[]> {
    const { oids, types } = this.portals.statement(name);
    if (args.length !== oids.length)
      throw new SqlError('syntax_error', `wrong number of parameters for prepared statement "${name}"`, {
        detail: `Expected ${oids.length} parameters but got ${args.length}.`,
      });
    if (args.some((arg) => contains(arg, ({ kind }) => kind === 'subquery' || kind === 'column')))
      throw unsupported('a subquery or a column in a parameter of EXECUTE');
    const binder = this.session.binder(parameters);
    return mapInTurn(args, (arg, i) => {
      const type = types?.[i] ?? parameterType(oids[i] ?? 0);
      return binder.expr(type ? cast(arg, type) : arg);
    });
  }

  private async discardAll(portal: Portal): Promise<void> {
    await this.portals.closeAll((other) => other === portal);
    this.portals.prepared.clear();
    this.session.advisoryLocks.unlockAll();
    for (const name of ['role', undefined])
      await this.inSession(portal, { kind: 'set', verb: 'RESET', name, values: [] }, false);
  }

  private async declare(
    { text, parameters, args, stop, formats }: Portal,
    { name, binary, hold, query }: PortalCommand<'declare'>,
    more: boolean,
  ): Promise<PortalResult> {
    if (!hold && !more && !this.session.control.holdsTransaction)
      throw new SqlError('no_active_sql_transaction', 'DECLARE CURSOR can only be used in transaction blocks');
    const cursor: Portal = {
      text,
      statement: query,
      parameters,
      args,
      // A driver that is going to fetch in binary asks for that format here too.
      formats: [Number(binary || isBinary(formats, 0))],
      binary,
      stop,
      held: hold ? 'pending' : undefined,
      saves: this.session.control.block?.saves,
    };
    await this.portals.add(name, cursor, 'cursor');
    const { results } = await this.start(cursor, more);
    if (hold) await results?.spool();
    return { tag: 'DECLARE CURSOR' };
  }

  private async fetch(
    portal: Portal,
    { name, verb, count, options: given }: PortalCommand<'fetch'>,
  ): Promise<PortalResult> {
    const cursor = this.cursor(name);
    const { results } = await this.start(cursor, true);
    if (!results) throw unfetchable(name);
    // Rows that have gone to disk are encoded already, so a cursor keeps the format that it was declared with.
    const wanted = portal.source ? portal.formats : cursor.source ? cursor.formats : [Number(cursor.binary)];
    if (verb === 'FETCH' && results.columns.some((_, i) => isBinary(wanted, i) !== isBinary(results.formats, i)))
      throw unsupported('FETCH in another format than its cursor has', {
        hint: 'Fetch in binary from a BINARY cursor, and in text from any other.',
      });
    const options = new Options(given, { known: results instanceof SubscriptionSender ? ['timeout'] : [] }, () => {});
    const timeout = options.text('timeout');
    const timeoutMs = timeout === undefined ? undefined : Math.round(readDuration(timeout) ?? NaN);
    if (timeoutMs !== undefined && !(timeoutMs < 2 ** 31))
      throw options.invalid('timeout', "must be a time such as '1s'");
    if (results instanceof SubscriptionSender) results.timeoutMs = timeoutMs;
    // The engine may be at work for the cursor, under the cursor's own signal.
    portal.stop.signal.addEventListener('abort', () => cursor.stop.abort(portal.stop.signal.reason));
    return { verb, results, left: count };
  }

  private async copyOut(
    portal: Portal,
    { query, format }: PortalCommand<'copy out'>,
    more: boolean,
  ): Promise<PortalResult> {
    if (format.binary) {
      const { recode, trailer } = binaryCopyWriter();
      const { results } = await this.inSession({ ...portal, formats: [1] }, query, more, recode);
      return { verb: 'COPY', results, frame: { binary: true, trailer } };
    }
    const { results } = await this.inSession({ ...portal, formats: [] }, query, more, copyEncoder(format));
    const names = present(results).columns.map(({ name }) => name);
    const title = format.header ? copyEncoder({ ...format, quotesAll: false })(titleRow(names)) : undefined;
    return { verb: 'COPY', results, frame: { binary: false, title } };
  }

  private async copyIn(portal: Portal, statement: CopyIn, more: boolean): Promise<PortalResult> {
    const columns = namedColumns(
      resolveTarget(this.session.binder([]).context, statement.table, 'INSERT'),
      statement.columns,
    );
    const spool = this.spools.open();
    const { path } = spool;
    const { binary } = statement.format;
    const query = select(columns.map(({ type }) => cast(NULL, type)));
    const types = binary ? await this.columns({ ...portal, statement: { kind: 'query', query } }) : undefined;
    const [asText, asLines] = [
      types && binaryCopyReader(types, statement.format),
      copyLines(statement.format, columns.length),
    ];
    this.outbox.copyResponse('in', columns.length, binary);
    try {
      const size = await receiveCopy(this.inbox, spool, portal.stop.signal, (bytes, isLast) =>
        asLines(asText ? asText(bytes, isLast) : bytes, isLast),
      );
      return await this.inSession(portal, { ...statement, data: { path, size } }, more);
    } finally {
      await rm(path, { force: true }).finally(spool.release);
    }
  }
}
