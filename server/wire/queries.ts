/** The simple and the extended query protocol, over one session. */

import { isDeepStrictEqual } from 'node:util';
import { SqlError } from '../../parser/error.ts';
import { parseScript } from '../../parser/parse.ts';
import { isPauseDue, pause } from '../../parser/tree/pacing.ts';
import type { Expr } from '../../parser/tree/query.ts';
import type { ClientStatement } from '../../parser/tree/statement.ts';
import { parameterType, postgresType, TEXT_OID } from '../execution/postgres-types.ts';
import type { BindArguments, PgCatalog } from '../pg-catalog/pg-catalog.ts';
import { type MessageReader, type ResultColumn, violation } from '../protocol.ts';
import type { Activity } from '../session/activity.ts';
import { inferParameters, placeholder } from '../session/describe.ts';
import { isReading } from '../session/dispatch.ts';
import type { Session } from '../session/session.ts';
import type { Inbox } from './inbox.ts';
import { SubscriptionSender } from './live-results.ts';
import { type Outbox, StalePlan } from './outbox.ts';
import { decodeText, needsType, parameterValue } from './parameters.ts';
import { innerOf, type Portal, type PortalResult, Portals, type PreparedStatement, releaseResults } from './portals.ts';
import { resultColumn } from './results.ts';
import { isBinary } from './rows.ts';
import { PortalRunner } from './runner.ts';
import type { Spools } from './spools.ts';

const NOWHERE = { raw: () => {}, flush: () => {}, backlog: () => undefined };

export class QueryProtocol {
  /** The client's text for the message in hand, which an error's position points into. */
  text?: string;
  readonly portals = new Portals();
  private readonly runner: PortalRunner;
  private running?: Pick<Portal, 'stop'>;
  /** A cancel that no statement has obeyed yet. It stops the next one, unless the exchange ends first. */
  pendingCancel?: SqlError;

  constructor(
    private readonly session: Session,
    private readonly pgCatalog: PgCatalog,
    private readonly activity: Activity,
    private readonly inbox: Inbox,
    private readonly outbox: Outbox,
    spools: Spools,
  ) {
    this.runner = new PortalRunner(session, pgCatalog, this.portals, inbox, outbox, spools);
  }

  /** Stops the statement that is running, if any. */
  cancel(reason: SqlError): void {
    this.running?.stop.abort(reason);
  }

  private async working<T>(portal: Pick<Portal, 'text' | 'stop'>, work: () => Promise<T>): Promise<T> {
    if (this.pendingCancel) throw this.pendingCancel;
    const limit = this.session.control.settings.timeout('statement_timeout');
    const timer =
      limit &&
      setTimeout(
        () => this.cancel(new SqlError('query_canceled', 'canceling statement due to statement timeout')),
        limit,
      );
    this.running = portal;
    this.session.signal = portal.stop.signal;
    this.text = portal.text;
    const now = Date.now();
    Object.assign(this.activity, {
      state: 'active',
      query: portal.text,
      queryAt: now,
      changedAt: now,
      transactionAt: this.activity.transactionAt ?? now,
    });
    try {
      return await work();
    } finally {
      this.running = undefined;
      this.session.signal = undefined;
      clearTimeout(timer);
    }
  }

  /** Sends up to `most` rows. Gives the command tag, or undefined if the portal may have more. */
  private async deliver(started: PortalResult, most: number, signal: AbortSignal): Promise<string | undefined> {
    const { outbox } = this;
    const { tag, verb, results, frame, left = Infinity } = started;
    const limit = verb === 'COPY' || verb === 'MOVE' ? left : Math.min(most, left);
    if (frame) outbox.copyResponse('out', results?.columns.length ?? 0, frame.binary);
    if (frame?.title) outbox.raw(frame.title);
    const sink = verb === 'MOVE' ? NOWHERE : outbox;
    const sent =
      results instanceof SubscriptionSender
        ? await results.send(sink, limit, signal, verb ? verb !== 'COPY' : most < Infinity)
        : ((await results?.send(sink, limit, signal)) ?? 0);
    if (frame?.trailer) outbox.raw(frame.trailer());
    if (frame) outbox.signal('copyDone');
    if (started.left !== undefined) started.left -= sent;
    const goesOn = results instanceof SubscriptionSender && !verb;
    return goesOn || (sent === limit && limit < left) ? undefined : (tag ?? `${verb ?? 'SELECT'} ${sent}`);
  }

  async simple(fields: MessageReader): Promise<void> {
    const bytes = fields.terminated();
    fields.end();
    const text = decodeText(bytes);
    this.text = text;
    const { statements } = await parseScript(text);
    if (statements.length === 0) this.outbox.signal('emptyQuery');
    for (const [i, statement] of statements.entries()) {
      if (isPauseDue(16)) await pause();
      const portal: Portal = { text, statement, parameters: [], formats: [], stop: new AbortController() };
      const isLast = i === statements.length - 1;
      await this.working(portal, async () => {
        const started = await this.runner.start(portal, !isLast);
        const { results, verb } = started;
        if (results && verb !== 'COPY' && verb !== 'MOVE') this.outbox.rowDescription(results.columns, results.formats);
        const tag = await this.deliver(started, Infinity, portal.stop.signal).finally(() => releaseResults(portal));
        if (isLast) await this.sync();
        this.outbox.commandComplete(tag ?? '');
      });
    }
  }

  async parse(fields: MessageReader): Promise<void> {
    const [name, bytes, declared] = [fields.string(), fields.terminated(), fields.list(() => fields.int32())];
    fields.end();
    this.portals.checkUnprepared(name);
    this.portals.prepared.delete(name);
    const text = decodeText(bytes);
    this.text = text;
    const { statements, parameterCount } = await parseScript(text);
    if (statements.length > 1)
      throw new SqlError('syntax_error', 'cannot insert multiple commands into a prepared statement');
    if (parameterCount > 0xffff)
      throw new SqlError('undefined_parameter', 'a statement takes at most 65535 parameters');
    this.session.control.checkUsable(statements[0]);
    const oids = Array.from({ length: Math.max(parameterCount, declared.length) }, (_, i) => declared[i] ?? 0);
    this.portals.prepared.set(name, { text, statement: statements[0], oids });
    this.outbox.signal('parseComplete');
  }

  async bind(fields: MessageReader): Promise<void> {
    const [name, from, given] = [fields.string(), fields.string(), fields.list(() => fields.int16())];
    const values = fields.list(() => {
      const length = fields.int32();
      return length === -1 ? undefined : fields.bytes(length);
    });
    const formats = fields.list(() => fields.int16());
    fields.end();
    const source = this.portals.statement(from);
    const { text, statement, oids } = source;
    this.session.control.checkUsable(statement);
    if (values.length !== oids.length || (given.length > 1 && given.length !== values.length))
      throw new BindMismatch(
        'protocol_violation',
        `bind message supplies ${values.length} parameters, but prepared statement "${from}" requires ${oids.length}`,
      );
    const unknown = [...given, ...formats].find((code) => code !== 0 && code !== 1);
    if (unknown !== undefined) throw new SqlError('invalid_parameter_value', `unsupported format code: ${unknown}`);
    const sent = values.map((bytes, i) => ({ bytes, binary: isBinary(given, i) }));
    const bound =
      statement && innerOf(statement).kind === 'catalog query'
        ? { parameters: [], args: { oids, values: sent } }
        : { parameters: await this.parametersOf(source, sent) };
    await this.portals.add(name, { text, statement, ...bound, formats, source, stop: new AbortController() }, 'portal');
    this.outbox.signal('bindComplete');
  }

  private async parametersOf(
    { statement, oids, text }: PreparedStatement,
    sent: NonNullable<BindArguments['values']>,
  ): Promise<Expr[]> {
    const open = sent.map(({ bytes, binary }, i) => !oids[i] && needsType(bytes, binary));
    const inferred =
      statement && open.includes(true)
        ? await this.working({ text, stop: new AbortController() }, () =>
            inferParameters(this.session, innerOf(statement)),
          )
        : undefined;
    return sent.map(({ bytes, binary }, i) => {
      const type = open[i] && inferred?.get(i + 1);
      return parameterValue(bytes, type ? postgresType(type).oid : (oids[i] ?? 0), binary);
    });
  }

  /** Whether the client means more work to share this statement's transaction. Postgres commits only at Sync. */
  private async moreFollows({ statement }: Portal, skip: number): Promise<boolean> {
    return statement?.kind === 'copy in' || (await this.inbox.peek(skip))?.type !== 'S';
  }

  async describe(fields: MessageReader): Promise<void> {
    const [kind, name] = [fields.bytes(1).toString(), fields.string()];
    fields.end();
    if (kind === 'S') return this.describeStatement(name);
    if (kind !== 'P') throw violation(`invalid DESCRIBE message subtype "${kind}"`);
    const portal = this.portals.get(name, 'portal');
    const { statement, source } = portal;
    await this.working(portal, async () => {
      // A query that is about to be executed is started now, which saves binding it twice.
      const starts =
        statement &&
        (isReading(statement) || statement.kind === 'catalog query') &&
        (portal.started || (await this.inbox.peek())?.type === 'E');
      const columns = starts
        ? (portal.started ?? (await this.runner.start(portal, await this.moreFollows(portal, 1)))).results?.columns
        : await this.runner.columns(portal);
      if (source)
        source.described = columns && { columns, given: { parameters: portal.parameters, args: portal.args } };
      this.outbox.rowDescription(columns, portal.formats);
    });
  }

  private async parameterOids(
    statement: ClientStatement,
    declared: readonly number[],
    signal: AbortSignal,
  ): Promise<readonly number[]> {
    if (statement.kind === 'catalog query')
      return (await this.pgCatalog.ask(this.session, statement, { oids: declared }, signal)).oids;
    const inferred = await inferParameters(this.session, statement);
    return declared.map((oid, i) => {
      const type = inferred.get(i + 1);
      return oid || (type ? postgresType(type).oid : TEXT_OID);
    });
  }

  private async describeStatement(name: string): Promise<void> {
    const prepared = this.portals.statement(name);
    const { statement, text } = prepared;
    const stop = new AbortController();
    await this.working({ text, stop }, async () => {
      this.session.control.checkUsable(statement);
      if (statement && prepared.oids.includes(0))
        prepared.oids = await this.parameterOids(innerOf(statement), prepared.oids, stop.signal);
      const { oids } = prepared;
      const given = { parameters: oids.map((oid) => placeholder(parameterType(oid))), args: { oids } };
      const columns = await this.runner.columns({ statement, ...given, stop });
      prepared.described = columns && { columns, given };
    });
    this.outbox.parameterDescription(prepared.oids);
    this.outbox.rowDescription(prepared.described?.columns);
  }

  /** A client reads rows by the description that it has, and would misread other columns or other types. */
  private async checkResult(portal: Portal, columns: readonly ResultColumn[]): Promise<void> {
    const { formats, source } = portal;
    if (formats.length > 1 && formats.length !== columns.length)
      throw new BindMismatch(
        'protocol_violation',
        `bind message has ${formats.length} result formats but query has ${columns.length} columns`,
      );
    const described = source?.described;
    if (!described || isDeepStrictEqual(columns, described.columns)) return;
    const isUnreadable = ({ oid }: ResultColumn, i: number): boolean =>
      isBinary(formats, i) && oid !== described.columns[i]?.oid;
    if (columns.length !== described.columns.length || columns.some(isUnreadable)) throw new StalePlan();
    if (isDeepStrictEqual(columns, described.excused)) return;
    if (!isDeepStrictEqual(await this.runner.columns({ ...portal, ...described.given }), described.columns))
      throw new StalePlan();
    described.excused = columns;
  }

  /** A write is checked before it commits, as a driver runs a stale statement again. */
  private async startChecked(portal: Portal, more: boolean): Promise<PortalResult> {
    this.session.beforeCommit = async (_, { returned }) => {
      if (returned) await this.checkResult(portal, returned.columns.map(resultColumn));
    };
    const started = await this.runner.start(portal, more).finally(() => {
      this.session.beforeCommit = undefined;
    });
    if (started.results && !started.verb) await this.checkResult(portal, started.results.columns);
    return started;
  }

  async execute(fields: MessageReader): Promise<void> {
    const [name, most] = [fields.string(), fields.int32()];
    fields.end();
    const portal = this.portals.get(name, 'portal');
    if (!portal.statement) return this.outbox.signal('emptyQuery');
    this.session.control.checkUsable(portal.statement);
    const more = await this.moreFollows(portal, 0);
    await this.working(portal, async () => {
      const started = await this.startChecked(portal, more);
      const tag = await this.deliver(started, most > 0 ? most : Infinity, portal.stop.signal);
      if (tag === undefined) this.outbox.signal('portalSuspended');
      else this.outbox.commandComplete(tag);
    });
  }

  async close(fields: MessageReader): Promise<void> {
    const [kind, name] = [fields.bytes(1).toString(), fields.string()];
    fields.end();
    if (kind !== 'S' && kind !== 'P') throw violation(`invalid CLOSE message subtype "${kind}"`);
    if (kind === 'S') this.portals.prepared.delete(name);
    else await this.portals.close(name);
    this.outbox.signal('closeComplete');
  }

  /** Ends the implicit transaction, if the client is not inside one of its own. */
  async sync(): Promise<void> {
    if (this.session.control.status === 'idle') await this.portals.endTransaction(true);
    await this.session.finish();
  }
}

/** The one protocol violation after which, as in Postgres, the connection lives on. */
export class BindMismatch extends SqlError {}
