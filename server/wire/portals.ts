/** A connection's prepared statements and portals. As in Postgres, SQL and the protocol share their names. */

import { SqlError } from '../../parser/error.ts';
import type { Expr } from '../../parser/tree/query.ts';
import type { ClientStatement } from '../../parser/tree/statement.ts';
import type { BindArguments } from '../pg-catalog/pg-catalog.ts';
import type { ResultColumn } from '../protocol.ts';
import type { SubscriptionSender } from './live-results.ts';
import type { ResultSender } from './results.ts';
import type { Formats } from './rows.ts';

export interface PreparedStatement {
  readonly text: string;
  /** Absent for an empty query. */
  readonly statement?: ClientStatement;
  /** Zero where the type is still open. */
  oids: readonly number[];
  /** The types that a PREPARE declared. */
  readonly types?: readonly string[];
  /** The statement's result, as it was last described to the client. */
  described?: ResultDescription;
}

interface ResultDescription {
  readonly columns: readonly ResultColumn[];
  /** The parameters that the description was made with. Other values can give other types, with no table changed. */
  readonly given: Pick<Portal, 'parameters' | 'args'>;
  /** The last columns that differed from the description only because of their parameters. */
  excused?: readonly ResultColumn[];
}

/** What running a statement has left to send. */
export interface PortalResult {
  /** Without a tag, the verb is followed by the number of rows. */
  readonly tag?: string;
  readonly verb?: 'FETCH' | 'MOVE' | 'COPY';
  readonly results?: ResultSender | SubscriptionSender;
  /** For a FETCH, whose results are its cursor's: how many more rows it takes. */
  left?: number;
  /** For a COPY: the messages around its rows. */
  readonly frame?: { readonly binary: boolean; readonly title?: Buffer; readonly trailer?: () => Buffer };
}

export interface Portal {
  readonly text: string;
  readonly statement?: ClientStatement;
  readonly parameters: readonly Expr[];
  /** For a query of the catalog, in place of `parameters`. */
  readonly args?: BindArguments;
  readonly formats: Formats;
  /** Stops this portal's work, across all its Execute messages. */
  readonly stop: AbortController;
  readonly source?: PreparedStatement;
  started?: PortalResult;
  /** For a cursor WITH HOLD: whether the transaction that declared it has committed. */
  held?: 'pending' | 'committed';
  /** For a cursor: how many savepoints its transaction had made before it. */
  readonly saves?: number;
  /** Whether the portal was declared as a BINARY cursor. */
  readonly binary?: boolean;
}

export function releaseResults({ started }: Portal): Promise<void> | undefined {
  return started?.left === undefined ? started?.results?.close() : undefined;
}

export class Portals {
  readonly prepared = new Map<string, PreparedStatement>();
  private readonly open = new Map<string, Portal>();

  statement(name: string): PreparedStatement {
    const prepared = this.prepared.get(name);
    if (!prepared) throw new SqlError('invalid_sql_statement_name', `prepared statement "${name}" does not exist`);
    return prepared;
  }

  checkUnprepared(name: string): void {
    if (name && this.prepared.has(name))
      throw new SqlError('duplicate_prepared_statement', `prepared statement "${name}" already exists`);
  }

  get(name: string, called: 'portal' | 'cursor'): Portal {
    const portal = this.open.get(name);
    if (!portal) throw new SqlError('invalid_cursor_name', `${called} "${name}" does not exist`);
    return portal;
  }

  async add(name: string, portal: Portal, called: 'portal' | 'cursor'): Promise<void> {
    if (name && this.open.has(name)) throw new SqlError('duplicate_cursor', `${called} "${name}" already exists`);
    await this.close(name);
    this.open.set(name, portal);
  }

  async close(name: string): Promise<void> {
    const portal = this.open.get(name);
    this.open.delete(name);
    if (portal) await releaseResults(portal);
  }

  async closeAll(spares: (portal: Portal) => boolean = () => false): Promise<void> {
    for (const [name, portal] of [...this.open]) if (!spares(portal)) await this.close(name);
  }

  /** An open result occupies its transaction's connection, so it goes to disk before another statement runs. */
  async spool(signal: AbortSignal): Promise<void> {
    for (const { started, stop } of this.open.values()) {
      const results = started?.results;
      if (!results) continue;
      const cancel = (): void => stop.abort(signal.reason);
      signal.addEventListener('abort', cancel);
      await results.spool().finally(() => signal.removeEventListener('abort', cancel));
    }
  }

  /** Only a cursor WITH HOLD outlives its transaction. */
  async endTransaction(commits: boolean): Promise<void> {
    await this.closeAll(({ held }) => held === 'committed' || (commits && held === 'pending'));
    for (const portal of this.open.values()) portal.held = 'committed';
  }
}

/** The statement that gives the rows: a cursor's query, or else the statement itself. */
export function innerOf(statement: ClientStatement): ClientStatement {
  return statement.kind === 'declare' || statement.kind === 'copy out' ? statement.query : statement;
}
