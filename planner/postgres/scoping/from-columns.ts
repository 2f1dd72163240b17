/** The columns that a bound FROM offers, in the order that Postgres gives them to a star. */

import type { Describe } from '../../../parser/queries/scratch-database.ts';
import { isDecimal, isInteger, readType } from '../../../parser/syntax/types.ts';
import { call, cast, column, form } from '../../../parser/tree/build.ts';
import type { Expr, From, Join, Query, SelectItem } from '../../../parser/tree/query.ts';
import { mapChildren, mapInTurn } from '../../../parser/tree/walk.ts';
import { leavesOf, outwards, type Scope, type TypeOf, typesIn } from '../../expressions/scope.ts';
import { commonDecimal } from '../values/common-types.ts';

export interface FromColumn {
  readonly name: string;
  /** A qualified reference. Undefined if its FROM item has no alias, or an earlier column that DuckDB would take for it. */
  readonly expr?: Expr;
  /** Set if DuckDB would resolve the bare name to a different value than `expr`. */
  readonly isConverted?: boolean;
}

interface SharedColumn {
  readonly pair: readonly [FromColumn, FromColumn];
  readonly types: readonly (string | undefined)[];
}

/** Undefined where the columns cannot be determined. */
type FromColumns = readonly FromColumn[] | undefined;
type ColumnNames = readonly string[] | undefined;

/** DuckDB compares names without case. */
export function isSameName(a: string | undefined, b: string | undefined): boolean {
  return a !== undefined && a.toLowerCase() === b?.toLowerCase();
}

export function isPlainStar(expr: Expr): expr is Extract<Expr, { kind: 'star' }> {
  return (
    expr.kind === 'star' && !expr.columns && !expr.exclude?.length && !expr.replace?.length && !expr.rename?.length
  );
}

function renamed(names: ColumnNames, aliases: ColumnNames): ColumnNames {
  return names?.map((name, i) => aliases?.[i] ?? name);
}

/** The name of a bound select item that is not a star. */
export function nameOf({ expr, alias }: SelectItem): string | undefined {
  return alias ?? (expr.kind === 'column' ? expr.path.at(-1) : undefined);
}

/** Expands the stars of a bound select list into an item for each column. Undefined if the columns are unknown. */
export async function expandStars(
  items: readonly SelectItem[],
  { from, ...scope }: Scope,
  describe: Describe,
): Promise<SelectItem[] | undefined> {
  const lists = await mapInTurn(items, async (item): Promise<SelectItem[] | undefined> => {
    const { expr } = item;
    if (nameOf(item) !== undefined) return [item];
    if (expr.kind !== 'star' || !isPlainStar({ ...expr, exclude: expr.exclude?.filter((path) => path.length > 1) }))
      return undefined;
    const source = expr.relation ? leavesOf(from).find(({ alias }) => alias === expr.relation) : from;
    const columns = source && (await fromColumns(source, { ...scope, from }, describe));
    return columns
      ?.filter(({ name }) => !expr.exclude?.some(([other]) => isSameName(other, name)))
      .map(({ name, expr: qualified }) => ({ expr: qualified ?? column(name), alias: name }));
  });
  return lists.includes(undefined) ? undefined : lists.flatMap((each) => each ?? []);
}

export async function resultNames(query: Query, parent: Scope, describe: Describe): Promise<ColumnNames> {
  const scope: Scope = { parent, with: query.with };
  if (query.kind === 'set')
    return query.byName || !query.inputs[0] ? undefined : resultNames(query.inputs[0], scope, describe);
  const items = await expandStars(query.items, { parent: scope, from: query.from }, describe);
  return items?.map((item) => nameOf(item) ?? '');
}

/** The names that can be read off the tree, without the cost of asking DuckDB. */
async function evidentNames(leaf: Exclude<From, Join>, scope: Scope, describe: Describe): Promise<ColumnNames> {
  if (leaf.kind === 'relation') return leaf.columns.map(({ name }) => name);
  if (leaf.kind === 'values') return leaf.columnAliases;
  if (leaf.kind === 'derived') return resultNames(leaf.query, scope.parent ?? {}, describe);
  if (leaf.kind !== 'table') return undefined;
  for (const level of outwards(scope)) {
    const cte = level.with?.find(({ name }) => name === leaf.name.path[0]);
    if (cte) return renamed(await resultNames(cte.query, level, describe), cte.columns);
  }
  return undefined;
}

async function leafColumns(leaf: Exclude<From, Join>, scope: Scope, describe: Describe): Promise<FromColumns> {
  const { alias } = leaf;
  let names = renamed(await evidentNames(leaf, scope, describe), leaf.columnAliases);
  if (!names && alias) {
    const row = call('struct_pack', form('UNPACK', { kind: 'star', relation: alias, columns: {} }));
    const described = await typesIn(scope, describe)(row);
    const type = described ? readType(described) : undefined;
    names = type?.kind === 'struct' ? type.fields.map(({ name }) => name) : undefined;
  }
  const seen = new Set<string>();
  return names?.map((name, place, names) => {
    const isFirst = !seen.has(name.toLowerCase());
    // DuckDB renames a second `a` to `a_1`, and then a column that has that name.
    let taken = name;
    for (let n = 1; seen.has(taken.toLowerCase()); n++) taken = `${name}_${n}`;
    seen.add(taken.toLowerCase());
    const isRenamed = !isFirst && !names.some((each, i) => i < place && isSameName(each, name));
    return { name, expr: alias && isFirst ? column(alias, name) : undefined, isConverted: isRenamed };
  });
}

function named(columns: readonly FromColumn[], name: string): FromColumn | undefined {
  return columns.find((each) => isSameName(each.name, name));
}

/** The pairs of columns that USING or NATURAL compares, with their types. */
export async function sharedColumns(join: Join, scope: Scope, describe: Describe): Promise<SharedColumn[]> {
  if (join.method !== 'NATURAL' && !join.using?.length) return [];
  const [left = [], right = []] = await mapInTurn([join.left, join.right], (side) =>
    fromColumns(side, scope, describe),
  );
  const names = join.method === 'NATURAL' ? left.map(({ name }) => name) : (join.using ?? []);
  const pairs = names.flatMap((name) => {
    const [a, b] = [named(left, name), named(right, name)];
    return a && b ? [[a, b] as const] : [];
  });
  return mapInTurn(pairs, async (pair) => ({
    pair,
    types: await mapInTurn(pair, async ({ expr }) => expr && typesIn(scope, describe)(expr)),
  }));
}

/** Postgres gives a shared column the common type of its two sides, and DuckDB the type of one. */
async function merged({ pair: [a, b], types }: SharedColumn, join: Join, typeOf: TypeOf): Promise<FromColumn> {
  const either = a.expr && b.expr && form('COALESCE', a.expr, b.expr);
  const exact = either && commonDecimal(types);
  if (join.type === 'FULL' && exact)
    return { ...a, expr: mapChildren(either, (side) => cast(side, exact)), isConverted: true };
  if (join.type === 'FULL') return { ...a, expr: either };
  const [kept, own] = join.type === 'RIGHT' ? [b, types[1]] : [a, types[0]];
  const isAlike = types[0] === types[1] || types.every((type) => isInteger(type ?? '')) || types.every(isDecimal);
  // DuckDB compares these two, but has no common type for them.
  const isZoned = types.includes('TIME') && types.includes('TIMETZ');
  const common = isZoned ? 'TIMETZ' : either && !isAlike ? await typeOf(either) : undefined;
  return kept.expr && common && common !== own ? { ...kept, expr: cast(kept.expr, common), isConverted: true } : kept;
}

async function joinColumns(join: Join, scope: Scope, describe: Describe): Promise<FromColumns> {
  const left = await fromColumns(join.left, scope, describe);
  if (join.type === 'SEMI' || join.type === 'ANTI') return left;
  const right = await fromColumns(join.right, scope, describe);
  if (!left || !right) return undefined;
  const pairs = await sharedColumns(join, scope, describe);
  const shared = await mapInTurn(pairs, (each) => merged(each, join, typesIn(scope, describe)));
  return [...shared, ...[...left, ...right].filter(({ name }) => !named(shared, name))];
}

const known = new WeakMap<From, FromColumns>();

/** The columns of `from`, which is the FROM of `scope` or a part of it. */
export async function fromColumns(from: From, scope: Scope, describe: Describe): Promise<FromColumns> {
  if (!known.has(from))
    known.set(
      from,
      await (from.kind === 'join' ? joinColumns(from, scope, describe) : leafColumns(from, scope, describe)),
    );
  return known.get(from);
}
