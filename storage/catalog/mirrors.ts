/** What the catalog holds of a mirror of PostgreSQL. These shapes are stored as JSON, so they are part of the data format. */

export interface MirrorSettings {
  readonly kind: 'postgres';
  readonly connectionId: number;
  /** The name of the replication slot, and of the publication too unless the user has named one. */
  readonly slot: string;
  readonly publication?: string;
  readonly tableIds: readonly number[];
}

export interface SourceName {
  readonly schema: string;
  readonly name: string;
}

export interface SourceColumn {
  /** PostgreSQL's `attnum`, which is never used twice in a table. */
  readonly number: number;
  readonly name: string;
  readonly typeOid: number;
  /** The type as PostgreSQL shows it. */
  readonly declared: string;
  /** The built-in type below any domains and arrays, with its `atttypmod`. Absent if there is none. */
  readonly base?: string;
  readonly modifier: number;
  readonly dimensions: number;
  /** A digest of the labels of the enums and the attributes of the composites in its type. A change of those can change values. */
  readonly definition?: string;
  /** The transaction that last changed the column's definition. */
  readonly xmin: string;
}

/** A table of the source, with all that tells when its rows have changed in ways that replication does not report. */
export interface SourceTable extends SourceName {
  readonly oid: number;
  /** The columns that are published. */
  readonly columns: readonly SourceColumn[];
  /** The highest column number ever used. */
  readonly lastNumber: number;
  /** The names of the columns by which changes identify their rows. If there are none, a change has the whole old row. */
  readonly key: readonly string[];
  /** The oid of the primary key, if that is the key. */
  readonly keyOid?: number;
  readonly isPartitioned: boolean;
  /** By the oid of the table or of each leaf partition, its `relfilenode`. A rewrite or a TRUNCATE changes that. */
  readonly files: Readonly<Record<string, number>>;
  /** By the oid of each partition, the transaction that attached it. */
  readonly attachments?: Readonly<Record<string, string>>;
  /** The publication's row filter, as SQL. */
  readonly filter?: string;
  /** Changes if the publication may have left out any change of the table. Absent while it is not published. */
  readonly membership?: string;
}

/** Marks a table that only its pipe writes. Its columns have the names of the source's. */
export interface Mirroring {
  readonly pipeId: number;
  /** The source's table, as it was at the pipe's position. */
  readonly source: SourceTable;
  /** The columns that the user has asked to have as text. */
  readonly textColumns: readonly string[];
  /** When the table was last copied, in milliseconds since 1970, and why. Absent until its first copy has committed. */
  readonly copied?: { readonly at: number; readonly reason: string };
}

/** The source's transactions that commit before `lsn` have been applied, and no others. */
export interface WalPosition {
  readonly lsn: string;
  /** The identifier of the PostgreSQL cluster. */
  readonly system: string;
}
