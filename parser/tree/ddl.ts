/** The statements that define, change and describe objects. */

import type { ColumnName, ExprText, Option, QueryText, SessionStatement } from './clauses.ts';
import type { PipeCopy } from './copy.ts';
import type { Expr, Name, PointInTime, Query, Rounding } from './query.ts';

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

export interface ColumnDefinition extends ColumnName {
  readonly type: string;
  readonly rounds?: Rounding;
  readonly notNull: boolean;
  readonly default?: ExprText;
  readonly numbering?: IdentityClause;
}

/** How a serial or an identity column counts. */
export interface IdentityClause {
  readonly form: 'serial' | 'always' | 'by default';
  readonly start: number;
  readonly step: number;
}

export type Constraint = { readonly name?: string; readonly at: number } & (
  | { readonly kind: 'primary key' | 'unique'; readonly columns: readonly ColumnName[] }
  | ({ readonly kind: 'check' } & ExprText)
);

export interface IndexColumn extends ColumnName {
  /** Such as `DESC NULLS LAST`, or empty. */
  readonly order: string;
}

export type IndexStatement =
  | {
      readonly kind: 'create index';
      readonly name?: ColumnName;
      readonly table: Name;
      readonly unique: boolean;
      readonly method: 'btree' | 'hash';
      readonly columns: readonly IndexColumn[];
      readonly concurrently: boolean;
      readonly ifNotExists: boolean;
    }
  | { readonly kind: 'drop index'; readonly names: readonly Name[]; readonly ifExists: boolean }
  | { readonly kind: 'rename index'; readonly name: Name; readonly to: ColumnName; readonly ifExists: boolean };

/** Work that is asked of a job: ALTER ... REFRESH, RESYNC, what ALTER does about rejects and duplicates, and EXECUTE TASK. */
export interface RunJob {
  readonly kind: 'run job';
  readonly objectKind: 'pipe' | 'volume' | 'task' | 'sink';
  readonly name: Name;
  readonly action: 'refresh' | 'replay' | 'dismiss' | 'load' | 'resync';
  /** For LOAD DUPLICATES, the only files to load. */
  readonly files?: readonly string[];
}

export interface CreateHeader {
  readonly name: Name;
  readonly ifNotExists: boolean;
  readonly orReplace: boolean;
  readonly temporary?: boolean;
}

type Create<Kind extends string, Fields> = { readonly kind: Kind; readonly options: readonly Option[] } & CreateHeader &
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

export type CreatePipe = Create<'create pipe', { readonly copy: PipeCopy }>;

export type CreateCluster = Create<'create vcluster', unknown>;

export interface Drop {
  readonly kind: 'drop';
  /** Set where the command tag does not follow from the kind. */
  readonly tag?: string;
  readonly objectKind: ObjectKind;
  readonly names: readonly Name[];
  readonly ifExists: boolean;
  readonly cascade: boolean;
  /** If set, the pipes that need the object are stopped and kept. */
  readonly force: boolean;
  /** If set, tables are removed at once and cannot be undropped. */
  readonly purge: boolean;
}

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
  | { readonly kind: 'copy'; readonly copy: PipeCopy; readonly options: readonly Option[] }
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

export interface CreateTask extends CreateHeader {
  readonly kind: 'create task';
  readonly options: readonly Option[];
  readonly after?: Name;
  readonly condition?: ExprText;
  /** The text of the task's statement, and its position. */
  readonly body: { readonly text: string; readonly at: number };
}

export type CreateSink = Create<
  'create sink',
  { readonly table: Name; readonly into: 'kafka' | 'postgres' | 'webhook' }
>;

export interface CreateFunction extends CreateHeader {
  readonly kind: 'create function';
  /** Absent if the function takes any arguments. */
  readonly parameters?: readonly string[];
  readonly returns: string;
  readonly path: string;
  readonly connection: Name;
  readonly options: readonly Option[];
}

export type BranchStatement =
  | Create<'create branch', { readonly from?: Name; readonly version?: number }>
  | { readonly kind: 'merge branch'; readonly name: Name; readonly into?: Name }
  /** If `version` is given, it must be the branch's last commit. */
  | {
      readonly kind: 'drop branch';
      readonly name: Name;
      readonly ifExists: boolean;
      readonly force: boolean;
      readonly version?: number;
    };

export interface IcebergMaintenance {
  readonly kind: 'iceberg maintenance';
  readonly action: 'publish' | 'rewrite data' | 'rewrite manifests' | 'expire snapshots' | 'remove orphan files';
  readonly table: Name;
  readonly options: readonly Option[];
  /** FOR PARTITIONS. */
  readonly where?: Expr;
}

export interface RoleAttributes {
  readonly login?: boolean;
  readonly superuser?: boolean;
  /** An empty string removes the password. */
  readonly password?: string;
  readonly memberOf?: readonly Name[];
}

/** `all`, `future` and `default` mean the tables of the named schemas; `default` only those made by `creators`. */
export interface GrantTarget {
  readonly kind: ObjectKind | 'database' | 'all' | 'future' | 'default';
  readonly names: readonly Name[];
  readonly creators?: readonly Name[];
}

export type AccessStatement =
  | ({ readonly kind: 'create role'; readonly attributes: RoleAttributes } & CreateHeader)
  | {
      readonly kind: 'alter role';
      readonly name: Name;
      readonly attributes: RoleAttributes;
      readonly setting?: Extract<SessionStatement, { kind: 'set' }>;
    }
  | { readonly kind: 'drop role'; readonly names: readonly Name[]; readonly ifExists: boolean }
  | {
      readonly kind: 'membership';
      readonly verb: 'GRANT' | 'REVOKE';
      readonly groups: readonly Name[];
      readonly roles: readonly Name[];
    }
  /** No privileges means all of them. */
  | {
      readonly kind: 'grant';
      readonly verb: 'GRANT' | 'REVOKE';
      readonly privileges?: readonly string[];
      readonly on: GrantTarget;
      readonly roles: readonly Name[];
    };
