/** COPY in all of its forms, and the scans that name rows outside the database. */

import type { ColumnName, Option, QueryText } from './clauses.ts';
import type { Name, Query } from './query.ts';

export type FormatName = 'csv' | 'json' | 'parquet' | 'avro' | 'raw';

interface ScanFormat {
  /** The input's columns in order, where the statement declares them. */
  readonly columns?: readonly { readonly name: string; readonly type?: string }[];
  readonly format?: FormatName;
  readonly formatOptions: readonly Option[];
  readonly at: number;
}

/** A READ_KAFKA call. Positional arguments are stored under the names of the matching options. */
export interface KafkaScan extends ScanFormat {
  readonly kind: 'kafka';
  readonly positional: boolean;
  readonly arguments: readonly Option[];
}

export interface FileScan extends ScanFormat {
  readonly kind: 'files';
  /** Dremio's scan is written '@volume/folder'. Each dialect has its vendor's defaults. */
  readonly dialect: 'singdata' | 'dremio';
  readonly volume: Name;
  readonly folder?: string;
  readonly files?: readonly string[];
  readonly pattern?: string;
}

/** Rows from outside the database. */
export type Scan = KafkaScan | FileScan;

export interface CopyInto {
  readonly kind: 'copy';
  readonly table: Name;
  readonly overwrite: boolean;
  /** Columns that take one value in every row. */
  readonly partition: readonly Option[];
  readonly columns?: readonly ColumnName[];
  readonly source: Scan;
  /** A query over `source`. */
  readonly transform?: QueryText;
  readonly options: readonly Option[];
  /** The user's text, without any password. */
  readonly text: string;
}

/** COPY INTO SCHEMA ... FROM READ_POSTGRES, which only a pipe can run. */
export interface MirrorCopy {
  readonly kind: 'mirror';
  readonly schema: Name;
  /** Whether it may take over tables that exist already. */
  readonly overwrite: boolean;
  readonly arguments: readonly Option[];
  readonly at: number;
  readonly text: string;
}

export type PipeCopy = CopyInto | MirrorCopy;

export interface Unload {
  readonly kind: 'unload';
  readonly volume: Name;
  readonly folder?: string;
  readonly query: Query;
  readonly options: readonly Option[];
}

/** How Postgres's own COPY writes rows. The text format has no quote. */
export interface CopyFormat {
  readonly csv: boolean;
  /** If set, the other fields describe the text format in which the client's rows are staged. */
  readonly binary: boolean;
  readonly header: boolean;
  readonly separator: string;
  readonly nullText: string;
  readonly quote: string;
  readonly escape: string;
  /** For COPY TO: whether every value is quoted. */
  readonly quotesAll: boolean;
}

export interface CopyIn {
  readonly kind: 'copy in';
  readonly table: Name;
  readonly columns?: readonly ColumnName[];
  readonly format: CopyFormat;
  /** The staged file, once the client has sent it. */
  readonly data?: { readonly path: string; readonly size: number };
}

/** LIST and REMOVE. */
export interface VolumeCommand {
  readonly kind: 'volume command';
  readonly verb: 'LIST' | 'REMOVE';
  readonly scan: FileScan;
}
