/** The columns that a bound FROM offers, in the order that Postgres gives them to a star. */
import { call, column, form } from '../parser/build.ts';
import type { Expr, From, Join, Query, SelectItem } from '../parser/query.ts';
import type { Describe } from '../parser/scratch-database.ts';
import { readType } from '../parser/types.ts';
import { mapInTurn } from '../parser/walk.ts';
import { leavesOf, outwards, type Scope, typesIn } from './scope.ts';

export interface FromColumn {
  readonly name: string;
  /** A qualified reference. Undefined if its FROM item has no alias, or an earlier column that DuckDB would take for it. */
  readonly expr?: Expr;
}

/** Undefined where the columns cannot be told. */
type Columns = readonly FromColumn[] | undefined;
type Names = readonly string[] | undefined;

/** DuckDB compares names without case. */
export function isSameName(a: string | undefined, b: string | undefined): boolean {
  return a !== undefined && a.toLowerCase() === b?.toLowerCase();
}

export function isPlainStar(expr: Expr): expr is Extract<Expr, { kind: 'star' }> {
  return (
    expr.kind === 'star' && !expr.columns && !expr.exclude?.length && !expr.replace?.length && !expr.rename?.length
  );
}

function renamed(names: Names, aliases: Names): Names {
  return names?.map((name, i) => aliases?.[i] ?? name);
}

/** The name of a bound select item that is not a star. */
export function nameOf({ expr, alias }: SelectItem): string | undefined {
  return alias ?? (expr.kind === 'column' ? expr.path.at(-1) : undefined);
}

/** A bound select list with an item for each result column. Undefined if those cannot be told. */
export async function expandStars(
  items: readonly SelectItem[],
  { from, ...scope }: Scope,
  describe: Describe,
): Promise<SelectItem[] | undefined> {
  const lists = await mapInTurn(items, async (item): Promise<SelectItem[] | undefined> => {
    const { expr } = item;
    if (nameOf(item) !== undefined) return [item];
    if (!isPlainStar(expr)) return undefined;
    const source = expr.relation ? leavesOf(from).find(({ alias }) => alias === expr.relation) : from;
    const columns = source && (await fromColumns(source, { ...scope, from }, describe));
    return columns?.map(({ name, expr: qualified }) => ({ expr: qualified ?? column(name), alias: name }));
  });
  return lists.includes(undefined) ? undefined : lists.flatMap((each) => each ?? []);
}

async function resultNames(query: Query, parent: Scope, describe: Describe): Promise<Names> {
  const scope: Scope = { parent, with: query.with };
  if (query.kind === 'set')
    return query.byName || !query.inputs[0] ? undefined : resultNames(query.inputs[0], scope, describe);
  const items = await expandStars(query.items, { parent: scope, from: query.from }, describe);
  return items?.map((item) => nameOf(item) ?? '');
}

/** The names that can be read off the tree, without the cost of asking DuckDB. */
async function evidentNames(leaf: Exclude<From, Join>, scope: Scope, describe: Describe): Promise<Names> {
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

async function leafColumns(leaf: Exclude<From, Join>, scope: Scope, describe: Describe): Promise<Columns> {
  const { alias } = leaf;
  let names = renamed(await evidentNames(leaf, scope, describe), leaf.columnAliases);
  if (!names && alias) {
    const row = call('struct_pack', form('UNPACK', { kind: 'star', relation: alias, columns: {} }));
    const described = await typesIn(scope, describe)(row);
    const type = described ? readType(described) : undefined;
    names = type?.kind === 'struct' ? type.fields.map(({ name }) => name) : undefined;
  }
  const seen = new Set<string>();
  return names?.map((name) => {
    const isFirst = !seen.has(name.toLowerCase());
    seen.add(name.toLowerCase());
    return { name, expr: alias && isFirst ? column(alias, name) : undefined };
  });
}

async function joinColumns(join: Join, scope: Scope, describe: Describe): Promise<Columns> {
  const left = await fromColumns(join.left, scope, describe);
  if (join.type === 'SEMI' || join.type === 'ANTI') return left;
  const right = await fromColumns(join.right, scope, describe);
  if (!left || !right) return undefined;
  const named = (columns: readonly FromColumn[], name: string): FromColumn | undefined =>
    columns.find((each) => isSameName(each.name, name));
  const names = join.method === 'NATURAL' ? left.map(({ name }) => name) : (join.using ?? []);
  const shared = names.flatMap((name): FromColumn[] => {
    const [a, b] = [named(left, name), named(right, name)];
    if (!a || !b) return [];
    if (join.type === 'FULL') return [{ ...a, expr: a.expr && b.expr && form('COALESCE', a.expr, b.expr) }];
    return [join.type === 'RIGHT' ? b : a];
  });
  return [...shared, ...[...left, ...right].filter(({ name }) => !named(shared, name))];
}

const known = new WeakMap<From, Columns>();

/** `from` is the FROM of `scope`, or a part of it. */
export async function fromColumns(from: From, scope: Scope, describe: Describe): Promise<Columns> {
  if (!known.has(from))
    known.set(
      from,
      await (from.kind === 'join' ? joinColumns(from, scope, describe) : leafColumns(from, scope, describe)),
    );
  return known.get(from);
}
