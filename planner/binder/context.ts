/** What a statement is bound against. */

import type { Describe } from '../../parser/queries/scratch-database.ts';
import type { Scan } from '../../parser/tree/copy.ts';
import type { Call, Expr, Query, Relation, TypedColumn } from '../../parser/tree/query.ts';
import type { Binding, Stream, View } from '../../storage/catalog/objects.ts';
import type { NameScope } from '../catalog/names.ts';
import type { Computation } from '../expressions/overflow.ts';
import type { Scope } from '../expressions/scope.ts';
import type { Callee, ExternalRows, RelationSource, SuppliedRows } from '../relations/sources.ts';

export interface SessionInfo {
  readonly user: string;
  readonly version: string;
  /** The time that the clock functions give, in milliseconds since 1970, if not the engine's own. */
  readonly now?: number;
  readonly schema?: string;
  /** Absent for background work, which has no settings. */
  readonly setting?: (name: string) => string;
  /** Changes a setting, and gives its new value. Absent in a stored query, which must not change its reader's. */
  readonly configure?: (name: string, value: string, local: boolean) => string;
  /** The role that logged in, if `user` may be another. */
  readonly login?: string;
  /** What is being defined, such as "a dynamic table", if that will run in no session. */
  readonly detached?: string;
}

export interface BindContext extends NameScope {
  readonly facts: SessionInfo;
  /** The values of `$1`, `$2`, ... With 'open' they stay parameters, to have their types inferred. */
  readonly parameters: readonly Expr[] | 'open';
  readonly describe: Describe;
  /** Aborting it stops the binding. */
  readonly signal?: AbortSignal;
  readonly systemView?: (name: string) => SuppliedRows | undefined;
  readonly systemFunction?: (call: Call) => SuppliedRows | undefined;
  readonly scan?: (scan: Scan) => Promise<ExternalRows>;
  /** The external function that a call names, or undefined for any other function. */
  readonly callee?: (call: Call) => Callee | undefined;
  /** The version up to which a stream has been consumed. */
  readonly streamVersion?: (stream: Stream) => number;
  /** Set for a query that is to be stored in the catalog, which may not call external functions. */
  readonly isStored?: boolean;
  /** Set if the query may be translated for Trino. */
  readonly isRemote?: boolean;
  /** Collects the statement's arithmetic, so that an overflow can be named. */
  readonly computations?: Computation[];
}

/** A context for defining `what`, which runs in no session and so refuses every function that asks about one. */
export function detached(context: BindContext, what: string): BindContext {
  return { ...context, facts: { ...context.facts, detached: what } };
}

/** The part of `Binder` that its sibling modules use to bind nested queries and expressions. */
export interface QueryBinder {
  readonly context: BindContext;
  readonly sources: readonly RelationSource[];
  readonly bindings: Binding[];
  relation(source: RelationSource, alias: string, columns: readonly TypedColumn[]): Relation;
  supplied(rows: SuppliedRows, alias: string): Relation;
  columnsOf(query: Query): Promise<readonly TypedColumn[]>;
  stored(object: Pick<View, 'query' | 'owner'>, inlined?: Pick<Scope, 'since'>): Promise<Query>;
  query(query: Query, outer?: Scope): Promise<Query>;
  expr(expr: Expr, scope?: Scope): Promise<Expr>;
}
