/** The scopes in which names are resolved, and the type of an expression in its scope. */

import { failedWith, SqlError } from '../../parser/error.ts';
import { printQuery } from '../../parser/printing/printer.ts';
import { type Describe, functionTraits } from '../../parser/queries/scratch-database.ts';
import { engineType, printType, readType } from '../../parser/syntax/types.ts';
import { call, cast, crossJoin, form, NULL, select } from '../../parser/tree/build.ts';
import type { Cte, Expr, From, Query, Relation } from '../../parser/tree/query.ts';
import { allParts, contains, mapChildrenAsync } from '../../parser/tree/walk.ts';
import type { Binding } from '../../storage/catalog/objects.ts';
import { numberType } from './packed-constants.ts';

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
  if (expr.kind === 'call' && expr.name === 'unhex' && expr.args[0]?.kind === 'literal') return 'BLOB';
  if (expr.kind !== 'literal') return undefined;
  if (expr.type === 'number') return numberType(expr.text);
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

/** A FROM is wide if it has this many columns. It is not asked for them unless its SQL has this length. */
const [WIDE_COLUMNS, WIDE_SQL] = [48, 2000];

const wideFroms = new WeakMap<From, readonly Relation[] | undefined>();

/** Whether a FROM offers just the columns of its items, each under its own name and type. */
function isPlainProduct(from: From): boolean {
  if (from.kind !== 'join') return from.alias !== undefined;
  const isPlain = from.method !== 'NATURAL' && !from.using?.length && from.type !== 'SEMI' && from.type !== 'ANTI';
  return isPlain && isPlainProduct(from.left) && isPlainProduct(from.right);
}

/** The items of a wide FROM as relations, at the cost of one question for each that is not one already. */
async function wideRelations(from: From, level: Scope, describe: Describe): Promise<Relation[] | undefined> {
  if (!isPlainProduct(from) || printQuery(probe(NULL, level)).length < WIDE_SQL) return undefined;
  const relations: Relation[] = [];
  for (const leaf of leavesOf(from)) {
    const { alias = '', columnAliases } = leaf;
    if (leaf.kind === 'relation') {
      const columns = leaf.columns.map(({ name, type }, i) => ({ name: columnAliases?.[i] ?? name, type }));
      relations.push({ kind: 'relation', slot: leaf.slot, alias, columns });
      continue;
    }
    const row = call('struct_pack', form('UNPACK', { kind: 'star', relation: alias, columns: {} }));
    const type = readType((await unlessInvalid(probedType(row, level, describe))) ?? 'VARCHAR');
    if (type.kind !== 'struct') return undefined;
    const columns = type.fields.map((field) => ({ name: field.name, type: printType(field.type) }));
    relations.push({ kind: 'relation', slot: -1, alias, columns });
  }
  return relations.reduce((count, { columns }) => count + columns.length, 0) < WIDE_COLUMNS ? undefined : relations;
}

/**
 * A scope with only those columns of a wide FROM that an expression names. A probe of the whole FROM for each of its
 * columns would take the square of their number.
 */
async function narrowScope(expr: Expr, scope: Scope, describe: Describe): Promise<Scope | undefined> {
  const level = [...outwards(scope)].find(({ from }) => from);
  if (!level?.from) return undefined;
  const { from } = level;
  if (!wideFroms.has(from)) wideFroms.set(from, await wideRelations(from, level, describe));
  const relations = wideFroms.get(from);
  if (!relations) return undefined;
  const readsRows = (part: Expr): boolean =>
    part.kind === 'column'
      ? relations.some(({ alias }) => alias.toLowerCase() === part.path.at(-1)?.toLowerCase())
      : ['star', 'position', 'subquery'].includes(part.kind);
  if (contains(expr, readsRows)) return undefined;
  const names = new Set(
    allParts(expr).flatMap((part) => (part.kind === 'column' ? part.path : []).map((name) => name.toLowerCase())),
  );
  const [first, ...others] = relations
    .map((each) => ({ ...each, columns: each.columns.filter(({ name }) => names.has(name.toLowerCase())) }))
    .filter(({ columns }) => columns.length > 0);
  return { from: first && others.reduce<From>(crossJoin, first) };
}

async function probedType(expr: Expr, scope: Scope, describe: Describe): Promise<string> {
  return (await describe(printQuery(probe(expr, scope))))[0]?.type ?? 'VARCHAR';
}

async function unlessInvalid(type: Promise<string>): Promise<string | undefined> {
  try {
    return await type;
  } catch (error) {
    if (failedWith(error, 'query_canceled', 'admin_shutdown')) throw error;
    // If the query is at fault, running it will say so, with a position.
    if (error instanceof SqlError) return undefined;
    throw error;
  }
}

/**
 * Asks DuckDB for an expression's type. Aggregates and windows are typed first and stand in as NULLs, since they
 * cannot sit beside plain columns without their query's GROUP BY.
 */
async function typeIn(scope: Scope, expr: Expr, describe: Describe): Promise<string | undefined> {
  if (expr.kind === 'parameter') return undefined;
  const { aggregates } = await functionTraits();
  const ask = async (part: Expr): Promise<string> => {
    const narrow = await narrowScope(part, scope, describe);
    // The narrow scope lacks the enclosing queries, so it cannot tell the type of a correlated expression.
    const type = narrow && (evidentType(narrow, part) ?? (await unlessInvalid(probedType(part, narrow, describe))));
    return type ?? probedType(part, scope, describe);
  };
  const flatten = async (part: Expr): Promise<Expr> => {
    if (part.kind === 'cast' && part.standsFor) return cast(NULL, part.type);
    const flat = await mapChildrenAsync(part, flatten);
    return isAggregateOrWindow(flat, aggregates) ? cast(NULL, await ask(flat)) : flat;
  };
  return unlessInvalid(flatten(expr).then(ask));
}

/** The type of an expression in its scope, or undefined if that cannot be told. */
export type TypeOf = (expr: Expr) => Promise<string | undefined>;

export function typesIn(scope: Scope, describe: Describe): TypeOf {
  return async (expr) => evidentType(scope, expr) ?? typeIn(scope, expr, describe);
}
