/** The scopes in which names are resolved, and the type of an expression in its scope. */

import { failedWith, SqlError } from '../../parser/error.ts';
import { printQuery } from '../../parser/printing/printer.ts';
import { type Describe, functionTraits } from '../../parser/queries/scratch-database.ts';
import { decimalType, engineType } from '../../parser/syntax/types.ts';
import { cast, NULL, select } from '../../parser/tree/build.ts';
import type { Cte, Expr, From, Query } from '../../parser/tree/query.ts';
import { mapChildrenAsync } from '../../parser/tree/walk.ts';
import type { Binding } from '../../storage/catalog/objects.ts';

/** One level of a query. Its CTEs and its FROM are already bound. */
export interface Scope {
  readonly parent?: Scope;
  readonly with?: readonly Cte[];
  /** Maps the user's name for each of those CTEs to its generated name. */
  readonly cteNames?: ReadonlyMap<string, string>;
  /** The FROM is extended when an aggregate in a subquery turns out to belong to this level. */
  from?: From;
  /** Set where `from` holds the items to the left of a FROM item. DuckDB sees them even if Postgres hides them. */
  readonly siblings?: 'visible' | 'hidden';
  /** While a FROM is bound: the names that its query's subqueries use. */
  readonly correlatedNames?: ReadonlySet<string>;
  /** Inside an aggregate's arguments: collects the outer levels whose columns they read. */
  readonly levelsRead?: Set<Scope>;
  /** The names of the computed columns in its select list. */
  readonly outputs?: readonly (string | undefined)[];
  /** Set if a key of its GROUP BY may be arithmetic or a cast. */
  readonly hasComputedKey?: boolean;
  /** Set around the query of a recursive CTE. */
  readonly isRecursive?: boolean;
  /** Inside a lambda: its parameters. */
  readonly variables?: readonly string[];
  /** Inside a stored query: what its table names meant when it was stored. */
  readonly bindings?: readonly Binding[];
  /** Inside a view or a dynamic table: the role whose privileges it reads with. */
  readonly owner?: string;
  /** Inside a view: the version since which its reader has held every privilege on the way to it. */
  readonly since?: number;
  /** Set on the top level of a view's query that is inlined into another query. */
  readonly isInlined?: boolean;
}

export function* outwards(scope: Scope | undefined): Iterable<Scope> {
  for (let level = scope; level; level = level.parent) yield level;
}

/** Whether the scope lies in a stored query. That was accepted once, so the stricter checks are skipped in it. */
export function isStoredQuery(scope: Scope): boolean {
  return [...outwards(scope)].some(({ bindings }) => bindings);
}

export function leavesOf(from: From | undefined): Exclude<From, { kind: 'join' }>[] {
  if (from?.kind === 'join') return [...leavesOf(from.left), ...leavesOf(from.right)];
  return from ? [from] : [];
}

/** The names by which a query can refer to the items of an unbound FROM. */
export function aliasesIn(from: From | undefined): string[] {
  return leavesOf(from).flatMap((leaf) => leaf.alias ?? (leaf.kind === 'table' ? leaf.name.path.slice(-1) : []));
}

export function isAggregateOrWindow(expr: Expr, aggregates: ReadonlySet<string>): boolean {
  return expr.kind === 'call' && (expr.over !== undefined || aggregates.has(expr.name));
}

export function hasAlias(from: From | undefined, alias: string | undefined): boolean {
  return leavesOf(from).some((leaf) => leaf.alias === alias);
}

/** The type of a column that just one table of the innermost FROM has. */
function storedType({ from }: Scope, path: readonly string[]): string | undefined {
  const leaves = leavesOf(from).filter((leaf) => path.length === 1 || (path.length === 2 && leaf.alias === path[0]));
  const types = leaves.flatMap((leaf) =>
    leaf.kind === 'relation'
      ? leaf.columns.filter(({ name }, i) => (leaf.columnAliases?.[i] ?? name) === path.at(-1)).map(({ type }) => type)
      : [undefined],
  );
  const [type] = types.length === 1 ? types : [];
  return type && engineType(type);
}

/** The types that can be told without the cost of asking DuckDB. */
function evidentType(scope: Scope, expr: Expr): string | undefined {
  if (expr.kind === 'cast') return engineType(expr.type);
  if (expr.kind === 'column') return storedType(scope, expr.path);
  if (expr.kind === 'operator') {
    const [type, ...others] = expr.args.map((arg) => evidentType(scope, arg));
    const isClosed =
      expr.operator === '||'
        ? type === 'VARCHAR'
        : ['+', '-', '*'].includes(expr.operator) && ['INTEGER', 'BIGINT', 'DOUBLE'].includes(type ?? '');
    return isClosed && others.every((other) => other === type) ? type : undefined;
  }
  if (expr.kind !== 'literal') return undefined;
  if (expr.type === 'number') {
    const [, whole, fraction] = /^-?(\d{1,9})(?:\.(\d{1,9}))?$/.exec(expr.text) ?? [];
    return whole && (fraction ? decimalType({ whole: whole.length, scale: fraction.length }) : 'INTEGER');
  }
  return expr.type === 'string' ? 'VARCHAR' : expr.type === 'boolean' ? 'BOOLEAN' : undefined;
}

/** A query whose one column has the expression's type: each enclosing level becomes a scalar subquery. */
function probe(expr: Expr, scope: Scope): Query {
  let query: Query | undefined;
  for (const level of outwards(scope)) {
    if (!level.from && !level.with?.length) continue;
    const inner: Expr = query ? { kind: 'subquery', test: 'scalar', query } : expr;
    query = { ...select([inner], level.from), with: level.with };
  }
  return query ?? select([expr]);
}

/**
 * Asks DuckDB for an expression's type. Aggregates and windows are typed first and stand in as NULLs, since they
 * cannot sit beside plain columns without their query's GROUP BY.
 */
async function typeIn(scope: Scope, expr: Expr, describe: Describe): Promise<string | undefined> {
  if (expr.kind === 'parameter') return undefined;
  const { aggregates } = await functionTraits();
  const ask = async (part: Expr): Promise<string> =>
    (await describe(printQuery(probe(part, scope))))[0]?.type ?? 'VARCHAR';
  const flatten = async (part: Expr): Promise<Expr> => {
    if (part.kind === 'cast' && part.standsFor) return cast(NULL, part.type);
    const flat = await mapChildrenAsync(part, flatten);
    return isAggregateOrWindow(flat, aggregates) ? cast(NULL, await ask(flat)) : flat;
  };
  try {
    return await ask(await flatten(expr));
  } catch (error) {
    if (failedWith(error, 'query_canceled', 'admin_shutdown')) throw error;
    // If the query is at fault, running it will say so, with a position.
    if (error instanceof SqlError) return undefined;
    throw error;
  }
}

/** The type of an expression in its scope, or undefined if that cannot be told. */
export type TypeOf = (expr: Expr) => Promise<string | undefined>;

export function typesIn(scope: Scope, describe: Describe): TypeOf {
  return async (expr) => evidentType(scope, expr) ?? typeIn(scope, expr, describe);
}
