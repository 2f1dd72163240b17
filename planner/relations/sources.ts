/** Where the rows of a bound query's relations come from. */
import type { Call, PointInTime, Query, TypedColumn } from '../../parser/tree/query.ts';
import type { InputColumn, StoredTable, Stream } from '../../storage/catalog/objects.ts';

/** Rows that the server or a plan supplies. The SQL is asked for only when the query runs. */
export interface SuppliedRows {
  readonly columns: readonly TypedColumn[];
  readonly sql: () => string;
}

/** The rows of a volume or a topic. `read` fetches them, once, and gives a query of them. */
export interface ExternalRows {
  readonly columns: readonly InputColumn[];
  readonly read: () => Promise<string>;
}

/** One column of the rows that a statement brings as data. An undefined value is NULL. */
export interface StagedColumn {
  readonly name: string;
  readonly type: 'VARCHAR' | 'INTEGER';
  readonly values: readonly (string | number | undefined)[];
}

/** A point in the past. Its bound query gives one value: a version, or a time in microseconds. */
export interface BoundPointInTime {
  readonly unit: PointInTime['unit'];
  readonly query: Query;
  /** The version from which its reader may know the table's past. */
  readonly since: number;
}

/** An external function, which runs outside the database. Arguments and results travel as JSON texts. */
export interface Callee {
  readonly returns: string;
  /** The arguments to send for a call, unbound. It refuses a call that does not fit. */
  argumentsOf(call: Call): Call['args'];
  /** Gives a result for each array of arguments. Each array is sent once, even if the statement is retried. */
  answer(argumentLists: readonly string[], signal: AbortSignal): Promise<readonly string[]>;
}

interface TableRead {
  readonly table: StoredTable;
  readonly columnIds: readonly number[];
  /** For a stream, a branch or a snapshot, the version from which its reader may know the table's past. */
  readonly since?: number;
}

export type RelationSource =
  | ({ readonly kind: 'table' } & TableRead)
  /** `values` has the SQL of each column, over an image as it is stored. */
  | ({ readonly kind: 'stream'; readonly stream: Stream; readonly values: readonly string[] } & TableRead)
  /** The table as of an Iceberg snapshot, or as of the base of a branch that has not written to it. */
  | ({ readonly kind: 'fixed'; readonly at: { readonly version: number } | { readonly snapshot: string } } & TableRead)
  | ({ readonly kind: 'past'; readonly at: BoundPointInTime } & TableRead)
  | ({
      readonly kind: 'changes';
      readonly from: BoundPointInTime;
      readonly to?: BoundPointInTime;
      readonly mode: 'STANDARD' | 'APPEND_ONLY' | 'ORIGINAL';
    } & TableRead)
  /** The rows of `input`. Its last column (a call's arguments, or NULL) is replaced by the result and a row number. */
  | { readonly kind: 'called'; readonly input: Query; readonly width: number; readonly callee: Callee }
  | { readonly kind: 'supplied'; readonly sql: () => string }
  | { readonly kind: 'staged'; readonly columns: readonly StagedColumn[] }
  | ({ readonly kind: 'external' } & ExternalRows);
