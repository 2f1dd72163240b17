/**
 * What the server must know of one kind of object. The generic statements, the scheduler, the `sys` views and a restore
 * ask a kind's type, and keep no list of kinds. A required member is `undefined` where it does not apply, so that each
 * new kind answers every question.
 */

import type { Option } from '../../parser/tree/clauses.ts';
import type { Alteration, RunJob } from '../../parser/tree/ddl.ts';
import type { Statement } from '../../parser/tree/statement.ts';
import type { NameScope } from '../../planner/catalog/names.ts';
import type { Catalog } from '../../storage/catalog/catalog.ts';
import type { CatalogObject, Kind, ObjectOf, StoredQuery, StoredTable } from '../../storage/catalog/objects.ts';
import type { Transaction } from '../../storage/transactions/transaction.ts';
import type { Completion, StatementContext } from '../execution/context.ts';
import type { JobDefinition } from '../scheduler/scheduler.ts';
import type { SystemFunction, SystemView, ViewContext } from './system-view.ts';

/** The context of a statement that defines or changes objects, which may have to ask about other kinds. */
export interface DdlContext extends StatementContext {
  typeOf(object: { readonly kind: Kind }): ObjectType;
}

export type StatementOf<K extends Statement['kind']> = Extract<Statement, { kind: K }>;
export type CreateStatement<K extends Kind = Kind> = Extract<Statement, { kind: `create ${K}` }>;

/** SHOW and DESC, as parts of a query over the `sys` views. */
export interface ObjectListing {
  readonly from: string;
  /** The view's column that holds the object's own name, if that is not `name`. */
  readonly name?: string;
  /** The columns that SHOW gives. */
  readonly show: string;
  readonly order?: string;
  /** The columns that stand for `PROVENANCE`, in a view that has them under other names. */
  readonly provenance?: string;
  /** The columns that DESC gives, one in each row, after the name and the provenance. */
  readonly facts?: string;
  /** The columns that DESCRIBE gives in one row, if it differs from DESC. */
  readonly describe?: string;
}

/** An object's node in `sys.pipeline`. */
export interface PipelineNode {
  readonly object: CatalogObject;
  /** `id` and `kind` default to the object's. A node for a part of it, such as its Iceberg form, sets them. */
  readonly id?: number;
  readonly kind?: string;
  /** Tells apart objects of one kind that the console shows differently, such as the pipes of each source. */
  readonly subkind?: string;
  /** The ids of the objects that the node reads. `outputs` has those of the tables that it writes. */
  readonly inputs: readonly number[];
  readonly outputs?: readonly number[];
  /** Rows a second. */
  readonly rate?: number;
  readonly state?: StateQuery;
  /** Set if the node is shown only while another reads it. */
  readonly isOptional?: boolean;
}

/** A kind's view, and the select list that `sys.pipeline` runs over it. Only a stalled object has a `cause`. */
export type StateQuery = readonly [view: SystemView, items: string];

/** What an object needs of the tables that it depends on. An ALTER of such a table may not take that away. */
export interface TableDependency {
  readonly query?: StoredQuery;
  /** The table that the object loads or follows. `filled` and `key` are ids of that table's columns. */
  readonly tableId?: number;
  /** The tables that it mirrors into. */
  readonly mirrored?: readonly number[];
  /** These columns may be retyped, but not dropped. */
  readonly filled?: readonly number[];
  readonly key?: readonly number[];
  /** Set if the object outputs the table's columns beside the change columns, so their names must not clash. */
  readonly readsChanges?: boolean;
  readonly needsPrimaryKey?: boolean;
  /** Set if the object needs the primary key of the table that it loads, though not of those that it reads. */
  readonly writesByKey?: boolean;
  /** A text that must stay the same as the table is altered, for an object that sends the table's key elsewhere. */
  keyShape?(table: StoredTable): string;
}

/** An object that no longer acts outside the server. If it was running, `resume` is the ALTER clause to restart it. */
export interface Quiesced<T> {
  readonly object: T;
  readonly resume?: string;
}

interface BackgroundWork<T> {
  /** The jobs that the object calls for now, each with its cluster. */
  jobs(object: T, catalog: Catalog): JobDefinition[];
  /** Stops the object in a restored backup, which must not act on the original's topics, queues and buckets. */
  quiesce(object: T, transaction: Transaction): Quiesced<T> | Promise<Quiesced<T>>;
  /** Refuses an action, such as ALTER ... REFRESH, that the object's job cannot take now. */
  checkRequest?(object: T, names: NameScope, statement: RunJob): void;
  /** Clears the kind's own warning state on DISMISS WARNINGS. The stored warnings are dismissed already. */
  dismissed?(object: T, transaction: Transaction): void;
}

export interface ObjectType<K extends Kind = Kind, T = ObjectOf<K>> {
  readonly create: ((context: DdlContext, statement: CreateStatement<K>) => Promise<Completion>) | undefined;
  /** ALTER ... SET. */
  setOptions(context: DdlContext, object: T, options: readonly Option[]): T | Promise<T>;
  /** ALTER ... SUSPEND and RESUME. Returns undefined for an object that cannot be suspended. */
  readonly suspend: ((context: DdlContext, object: T, isSuspended: boolean) => T | undefined | Promise<T>) | undefined;
  /** The statement that would create the object as it is now. */
  readonly definition: ((object: T, catalog: Catalog) => string) | undefined;
  readonly listing: ObjectListing | undefined;
  /** The kind's views in the schema `sys`, by name. */
  readonly views: Readonly<Record<string, SystemView>>;
  readonly nodes: ((object: T, context: ViewContext) => PipelineNode[]) | undefined;
  readonly uses: ((object: T) => TableDependency) | undefined;
  /** Whether it holds a statement that may read a table's history with its owner's privileges. */
  readonly runsAsOwner: boolean;
  readonly background: BackgroundWork<T> | undefined;

  /** The kind's table functions, by name. */
  readonly functions?: Readonly<Record<string, SystemFunction>>;
  /** By property, the field that ALTER ... UNSET clears. Every kind has `comment`. */
  readonly unsettable?: Readonly<Record<string, string>>;
  /** Applies an alteration that only this kind has. Returns undefined if the kind does not have it. */
  alter?(context: DdlContext, object: T, alteration: Alteration): Promise<T> | undefined;
  /** Runs after each alteration, and returns the object to store. */
  altered?(context: DdlContext, before: T, after: T): T;
  /** Gives the object the types that its query has, after a column that it reads has been widened. */
  refit?(context: DdlContext, object: T): Promise<void>;
  /** Set if DROP ... FORCE of a dependency keeps the object, stopped, and does not drop it. */
  readonly survivesForce?: boolean;
  /** Refuses a drop for a reason other than dependents, or returns the other objects as the drop leaves them. */
  planDrop?(object: T, catalog: Catalog, drop: { doomed: ReadonlySet<CatalogObject>; force: boolean }): CatalogObject[];
  /** Removes what the object stores. `before` is the catalog from before the statement. */
  dropped?(
    context: DdlContext,
    object: T,
    drop: { before: Catalog; doomed: ReadonlySet<CatalogObject>; purge: boolean },
  ): void | Promise<void>;
}
