/** The statements that the parser gives. Some families are declared beside their parsers, and gathered here. */

import type { AccessStatement } from '../statements/access.ts';
import type { CreateFunction, CreateSink, CreateTask, Subscribe } from '../statements/automation.ts';
import type { BranchStatement, Upkeep } from '../statements/lakehouse.ts';
import type { PortalStatement } from '../statements/portals.ts';
import type { Rounding } from '../syntax/types.ts';
import type { Cte, Expr, From, Name, PointInTime, Query, SelectItem } from './query.ts';

export type ObjectKind =
  | 'schema'
  | 'table'
  | 'view'
  | 'dynamic table'
  | 'stream'
  | 'pipe'
  | 'volume'
  | 'connection'
  | 'vcluster'
  | 'task'
  | 'sink'
  | 'function'
  | 'branch';

/** A named setting as written. `name` is in lower case. */
export interface Option {
  readonly name: string;
  readonly value: string | readonly string[];
  readonly at: number;
}

export interface ColumnName {
  readonly name: string;
  readonly comment?: string;
  readonly at: number;
}

export interface ColumnDefinition extends ColumnName {
  readonly type: string;
  readonly rounds?: Rounding;
  readonly notNull: boolean;
  readonly default?: ExprText;
  readonly numbering?: Numbering;
}

export interface ExprText {
  readonly expr: Expr;
  readonly text: string;
}

/** How a serial or an identity column counts. */
export interface Numbering {
  readonly form: 'serial' | 'always' | 'by default';
  readonly start: number;
  readonly step: number;
}

export type Constraint = { readonly name?: string; readonly at: number } & (
  | { readonly kind: 'primary key' | 'unique'; readonly columns: readonly ColumnName[] }
  | ({ readonly kind: 'check' } & ExprText)
);

/** A query with the user's text of it, for objects that keep their definition. */
export interface QueryText {
  readonly query: Query;
  readonly text: string;
  /** Where that text starts. */
  readonly textAt: number;
}

export interface Assignment {
  readonly column: ColumnName;
  readonly value: Expr;
}

export interface Target {
  readonly name: Name;
  readonly alias?: string;
}

export type MergeAction =
  | { readonly kind: 'update'; readonly assignments: readonly Assignment[] }
  | {
      readonly kind: 'insert';
      readonly columns?: readonly ColumnName[];
      readonly values: readonly Expr[];
      readonly overriding?: boolean;
    }
  /** `UPDATE SET *` and `INSERT *`, which take each column from the source's of the same name. */
  | { readonly kind: 'update all' | 'insert all'; readonly at: number }
  | { readonly kind: 'delete' | 'nothing' };

export interface MergeClause {
  /** Which rows it is for: pairs, source rows with no match, or target rows with none. */
  readonly rows: 'matched' | 'source' | 'target';
  readonly condition?: Expr;
  readonly action: MergeAction;
}

interface Writing {
  readonly with: readonly Cte[];
  readonly target: Target;
  readonly returning?: readonly SelectItem[];
}

/** ON CONFLICT. With no key named, any will do. With no assignments, it is DO NOTHING. */
export interface Conflict {
  readonly columns?: readonly ColumnName[];
  readonly constraint?: string;
  readonly assignments?: readonly Assignment[];
  readonly where?: Expr;
  readonly at: number;
}

export interface Insert extends Writing {
  readonly kind: 'insert';
  readonly columns?: readonly ColumnName[];
  /** Absent for DEFAULT VALUES. */
  readonly source?: Query;
  /** Whether values may be given for a column that is GENERATED ALWAYS. */
  readonly overriding: boolean;
  readonly conflict?: Conflict;
}

/** UPDATE, or DELETE when it has no assignments. */
export interface Modify extends Writing {
  readonly kind: 'modify';
  readonly assignments?: readonly Assignment[];
  readonly from?: From;
  readonly where?: Expr;
}

export interface Merge extends Writing {
  readonly kind: 'merge';
  readonly source: From;
  readonly on: Expr;
  readonly clauses: readonly MergeClause[];
}

export type Dml = Insert | Modify | Merge;

export type FormatName = 'csv' | 'json' | 'parquet' | 'avro' | 'raw';

interface Decoding {
  /** The input's columns in order, where the statement declares them. */
  readonly columns?: readonly { readonly name: string; readonly type?: string }[];
  readonly format?: FormatName;
  readonly formatOptions: readonly Option[];
  readonly at: number;
}

/** The arguments of the positional form are given names here. */
export interface KafkaScan extends Decoding {
  readonly kind: 'kafka';
  readonly positional: boolean;
  readonly arguments: readonly Option[];
}

export interface FileScan extends Decoding {
  readonly kind: 'volume';
  /** Dremio's is written '@volume/folder'. Each has its vendor's defaults. */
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
  /** The other fields then describe the text format, in which rows from the client are staged. */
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

/** Work that is asked of a job: ALTER ... REFRESH, what ALTER does about rejects and duplicates, and EXECUTE TASK. */
export interface RunJob {
  readonly kind: 'run job';
  readonly objectKind: 'pipe' | 'volume' | 'task' | 'sink';
  readonly name: Name;
  readonly action: 'refresh' | 'replay' | 'dismiss' | 'load';
  /** For LOAD DUPLICATES: the only ones to load. */
  readonly files?: readonly string[];
}

export interface Creating {
  readonly name: Name;
  readonly ifNotExists: boolean;
  readonly orReplace: boolean;
  readonly temporary?: boolean;
}

type Create<Kind extends string, Fields> = { readonly kind: Kind; readonly options: readonly Option[] } & Creating &
  Fields;

export type CreateSchema = Create<'create schema', { readonly owner?: Name }>;
export type CreateTable = Create<
  'create table',
  { readonly columns: readonly ColumnDefinition[]; readonly constraints: readonly Constraint[] }
>;
export type CreateTableAs = Create<
  'create table as',
  { readonly columns: readonly ColumnName[]; readonly query: Query; readonly withData: boolean }
>;
export type CreateView = Create<'create view', QueryText & { readonly columns: readonly ColumnName[] }>;
export type CreateDynamicTable = Create<
  'create dynamic table',
  QueryText & { readonly columns: readonly ColumnName[]; readonly materialized?: boolean }
>;
export type CreateStream = Create<'create stream', { readonly table: Name; readonly asOf?: PointInTime }>;
export type CreateConnection = Create<'create connection', { readonly type: string }>;
export type CreateVolume = Create<'create volume', { readonly location?: string; readonly connection?: Name }>;
export type CreatePipe = Create<'create pipe', { readonly copy: CopyInto }>;

export interface Drop {
  readonly kind: 'drop';
  /** Set where the command tag does not follow from the kind. */
  readonly tag?: string;
  readonly objectKind: ObjectKind;
  readonly names: readonly Name[];
  readonly ifExists: boolean;
  readonly cascade: boolean;
  /** Pipes that need the object stay, stopped. */
  readonly force: boolean;
  /** Tables go at once, and cannot be undropped. */
  readonly purge: boolean;
}

export type CreateCluster = Create<'create vcluster', unknown>;

/** `lenient` is IF EXISTS or IF NOT EXISTS. */
export type ColumnChange =
  | {
      readonly kind: 'add column';
      readonly column: ColumnDefinition;
      readonly lenient: boolean;
      readonly constraints: readonly Constraint[];
    }
  | { readonly kind: 'drop column'; readonly column: ColumnName; readonly lenient: boolean; readonly cascade: boolean }
  | { readonly kind: 'rename column'; readonly column: ColumnName; readonly name: string }
  | {
      readonly kind: 'retype column';
      readonly column: ColumnName;
      readonly type: string;
      readonly rounds?: Rounding;
      readonly using?: Expr;
    }
  | { readonly kind: 'set default'; readonly column: ColumnName; readonly value?: ExprText }
  | { readonly kind: 'set not null'; readonly column: ColumnName; readonly notNull: boolean }
  | { readonly kind: 'restart'; readonly column: ColumnName; readonly start?: number };

export type Alteration =
  | { readonly kind: 'set' | 'unset'; readonly options: readonly Option[] }
  | { readonly kind: 'suspend' | 'resume' }
  | { readonly kind: 'rename'; readonly name: Name }
  | { readonly kind: 'copy'; readonly copy: CopyInto; readonly options: readonly Option[] }
  | { readonly kind: 'owner'; readonly role: Name }
  | { readonly kind: 'move'; readonly schema: Name }
  | { readonly kind: 'comment'; readonly column?: ColumnName; readonly comment?: string }
  | { readonly kind: 'add constraint'; readonly constraint: Constraint }
  | { readonly kind: 'drop constraint'; readonly name: ColumnName; readonly lenient: boolean }
  | ColumnChange;

export interface Alter {
  readonly kind: 'alter';
  readonly tag?: string;
  readonly objectKind: ObjectKind;
  readonly name: Name;
  readonly ifExists: boolean;
  readonly alterations: readonly Alteration[];
}

export interface Show {
  readonly kind: 'show';
  readonly subject: ObjectKind | 'refresh history' | 'table history';
  readonly schema?: Name;
  readonly table?: Name;
  readonly like?: string;
  readonly where?: Expr;
  readonly limit?: number;
}

export interface DescribeObject {
  readonly kind: 'describe';
  /** Absent when any table, view or stream will do. */
  readonly objectKind?: ObjectKind;
  readonly name: Name;
  readonly extended: boolean;
  /** For a pipe, Singdata's DESC gives a row for each fact and Dremio's DESCRIBE gives one row. */
  readonly verb: 'desc' | 'describe';
}

export type SessionStatement =
  /** `readOnly` is absent where the statement does not say. */
  | { readonly kind: 'begin'; readonly verb: 'BEGIN' | 'START TRANSACTION' | 'SET'; readonly readOnly?: boolean }
  | { readonly kind: 'savepoint'; readonly verb: 'SAVEPOINT' | 'RELEASE' | 'ROLLBACK'; readonly name: string }
  | { readonly kind: 'commit' | 'rollback' }
  /** No values means the default; no name means every setting. */
  | {
      readonly kind: 'set';
      readonly verb: 'SET' | 'RESET' | 'USE';
      readonly name?: string;
      readonly values: readonly string[];
      readonly local?: boolean;
    };

/** A query of Postgres's catalog, as written. `names` are the names in it. */
export interface CatalogQuery {
  readonly kind: 'catalog query';
  readonly text: string;
  readonly at: number;
  readonly names: readonly string[];
}

export type RowQuery = { readonly kind: 'query'; readonly query: Query } | CatalogQuery | Subscribe;

export type Statement =
  | { readonly kind: 'query'; readonly query: Query }
  | { readonly kind: 'explain'; readonly query: Query }
  | { readonly kind: 'truncate'; readonly tables: readonly Name[]; readonly restart: boolean }
  | { readonly kind: 'refresh'; readonly name: Name; readonly tag: string }
  | AccessStatement
  | { readonly kind: 'restore'; readonly table: Name; readonly asOf: PointInTime }
  | { readonly kind: 'backup'; readonly location: string; readonly at: number }
  | { readonly kind: 'undrop'; readonly name: Name }
  | BranchStatement
  | Upkeep
  | CreateTask
  | CreateSink
  | CreateFunction
  | { readonly kind: 'explain refresh'; readonly name: Name }
  | { readonly kind: 'show create'; readonly objectKind: ObjectKind; readonly name: Name }
  | { readonly kind: 'show setting'; readonly name?: string }
  | CopyIn
  | Dml
  | CopyInto
  | Unload
  | VolumeCommand
  | RunJob
  | CreateSchema
  | CreateTable
  | CreateTableAs
  | CreateView
  | CreateDynamicTable
  | CreateStream
  | CreateConnection
  | CreateVolume
  | CreatePipe
  | CreateCluster
  | Drop
  | Alter
  | Show
  | DescribeObject
  | SessionStatement;

/** Anything that a client may send. */
export type Request = Statement | PortalStatement | RowQuery;
