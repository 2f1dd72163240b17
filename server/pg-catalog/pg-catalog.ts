/** Answers a query of pg_catalog or information_schema from the mirror, as the session's role and with its settings. */

import { serialize } from 'pg-protocol';
import { Writer } from 'pg-protocol/dist/buffer-writer.js';
import type { Logger } from 'pino';
import { type ErrorFields, SqlError, unsupported } from '../../parser/error.ts';
import { quoteName, quoteText } from '../../parser/quote.ts';
import type { CatalogQuery } from '../../parser/tree/statement.ts';
import type { NameScope } from '../../planner/catalog/names.ts';
import type { Catalog } from '../../storage/catalog/catalog.ts';
import type { Notice } from '../execution/context.ts';
import { MessageReader, type ResultColumn, type RowBatch } from '../protocol.ts';
import type { Activity } from '../session/activity.ts';
import type { Session } from '../session/session.ts';
import { VERSION_TEXT } from '../version.ts';
import { databaseBytes, mayStop, measureTables, sessionFacts, type TableSize } from './facts.ts';
import { changesBetween, type Mirror, mirrorOf } from './mirror.ts';
import { FACTS, SIGNAL } from './overlay.ts';
import { CatalogProcess } from './process.ts';

/** Parameters as the client sent them. Without `values`, the query is only described. */
export interface BindArguments {
  readonly oids: readonly number[];
  readonly values?: readonly { readonly bytes?: Buffer; readonly binary: boolean }[];
  readonly formats?: readonly number[];
}

interface CatalogResult {
  readonly oids: readonly number[];
  readonly columns: readonly ResultColumn[];
  readonly batch: RowBatch;
}

/** An error with the SQLSTATE that Postgres gave it. */
class PostgresError extends SqlError {
  constructor(
    private readonly state: string,
    message: string,
    fields: ErrorFields,
  ) {
    super('data_exception', message, fields);
  }

  override get code(): string {
    return this.state;
  }
}

function messagesFor({ text }: CatalogQuery, { oids, values, formats = [] }: BindArguments): Buffer {
  const described = [serialize.parse({ text, types: [...oids] }), serialize.describe({ type: 'S' })];
  if (!values) return Buffer.concat([...described, serialize.sync()]);
  // The library's own Bind takes one format for all result columns.
  const bind = new Writer().addCString('').addCString('').addInt16(values.length);
  for (const { binary } of values) bind.addInt16(Number(binary));
  bind.addInt16(values.length);
  for (const { bytes } of values) bind.addInt32(bytes?.length ?? -1).add(bytes ?? Buffer.alloc(0));
  bind.addInt16(formats.length);
  for (const format of formats) bind.addInt16(format);
  return Buffer.concat([...described, bind.flush('B'.charCodeAt(0)), serialize.execute(), serialize.sync()]);
}

function reportIn(fields: MessageReader): Record<string, string | undefined> {
  const report: Record<string, string> = {};
  for (let field = fields.string(); field; field = fields.string()) report[field.charAt(0)] = field.slice(1);
  return report;
}

function readResult(bytes: Buffer, query: CatalogQuery, notices: Notice[]): CatalogResult {
  let [oids, columns]: [number[], ResultColumn[]] = [[], []];
  const rows: Buffer[] = [];
  for (let at = 0, end = 0; at < bytes.length; at = end) {
    end = at + 1 + bytes.readInt32BE(at + 1);
    const [type, fields] = [bytes.toString('latin1', at, at + 1), new MessageReader(bytes.subarray(at + 5, end))];
    if (type === 'D') rows.push(bytes.subarray(at, end));
    else if (type === 't') oids = fields.list(() => fields.int32());
    else if (type === 'T')
      columns = fields.list(() => {
        const [name, , oid, size, modifier] = [
          fields.string(),
          fields.bytes(6),
          fields.int32(),
          fields.int16(),
          fields.int32(),
          fields.int16(),
        ];
        return { name, oid, size, modifier };
      });
    else if (type === 'E' || type === 'N') {
      const { V, C: code = '', M: message = '', D: detail, H: hint, P } = reportIn(fields);
      if (type === 'E')
        throw new PostgresError(code, message, { detail, hint, at: P ? query.at + Number(P) - 1 : undefined });
      notices.push({ severity: V === 'WARNING' ? V : 'NOTICE', code, message, detail, hint });
    }
  }
  return { oids, columns, batch: { bytes: Buffer.concat(rows), rows: rows.length } };
}

export class PgCatalog {
  private readonly process: CatalogProcess<Mirror>;
  private readonly started = new Date();
  private last?: { readonly catalog: Catalog; readonly temporary?: string; readonly mirror: Mirror };

  constructor(
    private readonly dataDir: string,
    idleMs: number,
    private readonly sessions: ReadonlyMap<number, Activity>,
    private readonly log: Logger,
  ) {
    this.process = new CatalogProcess(idleMs);
  }

  private mirror({ catalog, temporary: own = '' }: NameScope): Mirror {
    const temporary = catalog.named('schema', undefined, own)?.name;
    if (this.last?.catalog !== catalog || this.last.temporary !== temporary)
      this.last = { catalog, temporary, mirror: mirrorOf(catalog, temporary) };
    return this.last.mirror;
  }

  /** SQL that sets up the query's transaction. None of it lasts, as that transaction is rolled back. */
  private async preamble(
    query: CatalogQuery,
    session: Session,
    { catalog, access }: NameScope,
    tables: Record<number, TableSize>,
  ): Promise<string> {
    const [{ pid, login }, { settings }] = [session, session.control];
    const { address, port, serverAddress, serverPort } = this.sessions.get(pid) ?? {};
    const facts = {
      ends: { address, port, serverAddress, serverPort },
      version: VERSION_TEXT,
      pid,
      started: this.started,
      settings: Object.fromEntries(settings.all.map(({ name, value }) => [name.toLowerCase(), value])),
      tables,
      bytes: await databaseBytes(this.dataDir, query),
      ...sessionFacts(catalog, access, [...this.sessions.values()], session.store.locks.waits, query),
    };
    const locals = {
      [FACTS]: JSON.stringify(facts),
      search_path: settings.searchPath.map(quoteName).join(),
      timezone: settings.zone.postgres,
    };
    return `BEGIN;
      SELECT ${Object.entries(locals).map(([name, value]) => `set_config('${name}', ${quoteText(value)}, true)`)};
      UPDATE pg_catalog.pg_class SET reltuples = (value ->> 'rows')::real, relpages = ceil((value ->> 'bytes')::real / 8192)
        FROM jsonb_each(penstock_fact('tables')::jsonb) WHERE oid = key::oid;
      SET TRANSACTION READ ONLY;
      SET LOCAL SESSION AUTHORIZATION ${quoteName(login)};
      SET LOCAL ROLE ${quoteName(access.user)}`;
  }

  /** The catalog is shown as the session's transaction has it. */
  async ask(session: Session, query: CatalogQuery, args: BindArguments, signal: AbortSignal): Promise<CatalogResult> {
    const transaction = session.control.transactionFor(signal);
    const tables = args.values
      ? await measureTables(transaction, query).finally(() => session.control.block ?? transaction.end())
      : {};
    const names = session.names(transaction.catalog);
    const { catalog, access } = names;
    const question = {
      preamble: await this.preamble(query, session, names, tables),
      messages: messagesFor(query, args),
    };
    const { messages, misread, faults } = await this.process.ask(signal, (applied = new Map()) => {
      const mirror = this.mirror(names);
      return [{ ...question, changes: changesBetween(applied, mirror) }, mirror];
    });
    if (faults.length > 0) this.log.warn({ faults }, 'pg_catalog lacks something that it could not mirror');
    if (!messages) throw new SqlError('io_error', `could not answer from the catalog: ${faults.at(-1)}`);
    if (misread !== undefined)
      throw unsupported(`reading "${misread}" in a query that uses pg_catalog or information_schema`, {
        hint: 'Ask for its rows in a query of their own.',
      });
    const notices: Notice[] = [];
    const result = readResult(Buffer.from(messages), query, notices);
    for (const notice of notices) {
      const [verb, pid] = notice.message.split(' ');
      const target = this.sessions.get(Number(pid));
      if (notice.code !== SIGNAL) session.notice(notice);
      else if (target && mayStop(catalog, access, target)) target.stop(verb === 'terminate');
    }
    return result;
  }

  close(): Promise<void> {
    return this.process.close();
  }
}
