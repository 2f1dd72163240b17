import type { Pruning } from '../../parser/printing/rare-branches.ts';
import type { Expr } from '../../parser/tree/query.ts';
import type { Statement } from '../../parser/tree/statement.ts';
import type { Binder } from '../../planner/binder/binder.ts';
import type { NameScope } from '../../planner/catalog/names.ts';
import type { Catalog } from '../../storage/catalog/catalog.ts';
import type { ResultStream } from '../../storage/engine/engine.ts';
import type { Transaction } from '../../storage/transactions/transaction.ts';
import type { Settings } from './settings.ts';

export interface Notice {
  readonly severity: 'NOTICE' | 'WARNING';
  readonly message: string;
  readonly code?: string;
  readonly detail?: string;
  readonly hint?: string;
}

/** One attempt at one statement: who runs it, in which transaction, and how its names resolve. */
export interface StatementContext {
  readonly transaction: Transaction;
  readonly user: string;
  /** The role that logged in, which SET ROLE does not change. */
  readonly login: string;
  /** Whether the statement is a transaction by itself, and so can be tried again. */
  readonly isAlone: boolean;
  /** Whether a conflict with another writer starts the statement again, under a newer snapshot. */
  readonly canRestart: boolean;
  /** Set if the statement is tried again when it needs a rare branch. */
  readonly prune?: Pruning;
  /** The session's cluster, which new pipes and dynamic tables run on unless they name another. */
  readonly cluster: string;
  setting(name: string): string;
  names(catalog: Catalog): NameScope;
  binder(catalog: Catalog): Binder;
  notice(notice: string | Notice): void;
}

export interface Completion {
  readonly tag: string;
  /** SQL for the rows to send with the tag. It reads no table, as it runs after the commit. */
  readonly rows?: string;
  /** The rows of a RETURNING clause, which have been read already. */
  readonly returned?: ResultStream;
}

export interface Outcome {
  /** Absent for a query, whose tag counts the rows sent. */
  readonly tag?: string;
  /** The rows must be closed before the session's next statement. */
  readonly rows?: ResultStream;
}

export interface SessionOptions {
  readonly login: string;
  /** The client's process id. The server's own sessions have none. */
  readonly pid?: number;
  /** For a job's session: the object whose job it is. */
  readonly objectId?: number;
  readonly settings?: Settings;
  /** The earliest version that the session may read. */
  readonly pastSince?: number;
  notice?(notice: Notice): void;
  /** Called with the progress of a query on Trino, and with undefined when the query ends. */
  onProgress?(progress: string | undefined): void;
}

/** The part of `Session` that jobs use. They cannot import the class, as `session/` imports them. */
export interface StatementRunner {
  /** Runs after each writing statement, before its commit. It may write too, or throw to prevent the commit. */
  beforeCommit?: (transaction: Transaction, completion: Completion) => Promise<void>;
  execute(statement: Statement, parameters: readonly Expr[], signal: AbortSignal): Promise<Outcome>;
}

export type OpenSession = (options: SessionOptions) => StatementRunner;
