/**
 * Tracks which values are `char(n)`, a type that DuckDB lacks. They are stored and computed without trailing blanks, so
 * that DuckDB compares, groups and joins them as Postgres does.
 */

import type { Describe } from '../../../parser/queries/scratch-database.ts';
import { isPadded, maxLength } from '../../../parser/syntax/types.ts';
import type { Expr, From, Join, Padding, Query } from '../../../parser/tree/query.ts';
import { mapInTurn } from '../../../parser/tree/walk.ts';
import { leavesOf, outwards, type Scope } from '../../expressions/scope.ts';
import { isUntyped, stringOf } from '../../expressions/template.ts';
import { leafType } from '../values/dimensions.ts';
import { expandStars, fromColumns } from './from-columns.ts';

type FromLeaf = Exclude<From, Join>;

/** What decides whether trailing blanks count. `varchar` takes the rules of a `char(n)` beside it, and `text` does not. */
export type StringKind = Padding | 'varchar' | 'null' | { readonly constant: string } | undefined;

export function isPadding(kind: StringKind): kind is Padding {
  return typeof kind === 'object' && 'constants' in kind;
}

/** The kind of a value that is chosen from several, as in COALESCE. The first of them that has a type decides. */
export function commonKind(kinds: readonly StringKind[]): StringKind {
  const paddings = kinds.filter(isPadding);
  const [first, ...typed] = kinds.filter((kind) => kind === undefined || kind === 'varchar' || isPadding(kind));
  if (!isPadding(first)) return first;
  const lengths = new Set(paddings.map(({ length }) => length));
  return {
    length: lengths.size === 1 && typed.every(isPadding) ? first.length : undefined,
    constants: kinds.flatMap((kind) =>
      typeof kind !== 'object' ? [] : isPadding(kind) ? kind.constants : kind.constant,
    ),
  };
}

function kindOfType(type: string): StringKind {
  const length = maxLength(leafType(type));
  if (isPadded(leafType(type))) return { length, constants: [] };
  return length === undefined ? undefined : 'varchar';
}

/** The type to declare for a column of this kind, given DuckDB's `type` for it. */
export function declaredType(type: string, kind: StringKind): string {
  if (!isPadding(kind) || !kind.length || kind.constants.some((constant) => [...constant].length !== kind.length))
    return type;
  return type.replace(/^VARCHAR/, `BPCHAR(${kind.length})`);
}

/** The common kind of each column. `lists` has the kinds of the columns of each row, or of each query. */
export function commonKinds(lists: readonly (readonly StringKind[])[]): StringKind[] {
  return lists[0]?.map((_, i) => commonKind(lists.map((list) => list[i]))) ?? [];
}

/** The kind of each result column of a bound query. Empty if the columns are unknown. */
export async function resultKinds(query: Query, parent: Scope, describe: Describe): Promise<StringKind[]> {
  const scope: Scope = { parent, with: query.with };
  if (query.kind === 'select') {
    const inner: Scope = { parent: scope, from: query.from };
    const items = await expandStars(query.items, inner, describe);
    return mapInTurn(items ?? [], ({ expr }) => kindOf(expr, inner, describe));
  }
  if (query.byName) return [];
  return commonKinds(await mapInTurn(query.inputs, (input) => resultKinds(input, scope, describe)));
}

async function columnKinds(leaf: FromLeaf, level: Scope, describe: Describe): Promise<StringKind[]> {
  // A lateral item reads those to its left.
  const siblings = leavesOf(level.from);
  const beside = siblings
    .slice(0, siblings.indexOf(leaf))
    .reduce<Scope>((parent, from) => ({ parent, from }), level.parent ?? {});
  const kindsOf = (exprs: readonly Expr[]): Promise<StringKind[]> =>
    mapInTurn(exprs, (expr) => kindOf(expr, beside, describe));
  if (leaf.kind === 'relation') return leaf.columns.map(({ type }) => kindOfType(type));
  if (leaf.kind === 'derived') return resultKinds(leaf.query, beside, describe);
  if (leaf.kind === 'values') return commonKinds(await mapInTurn(leaf.rows, kindsOf));
  if (leaf.kind === 'function') return leaf.call.name === 'unnest' ? kindsOf(leaf.call.args) : [];
  if (leaf.kind !== 'table') return [];
  for (const outer of outwards(level)) {
    const cte = outer.with?.find(({ name }) => name === leaf.name.path[0]);
    if (cte) return resultKinds(cte.query, outer, describe);
  }
  return [];
}

const known = new WeakMap<FromLeaf, ReadonlyMap<string, StringKind>>();

/** The kind of each column of a FROM item, by name. */
async function kindsIn(leaf: FromLeaf, level: Scope, describe: Describe): Promise<ReadonlyMap<string, StringKind>> {
  const before = known.get(leaf);
  if (before) return before;
  // A recursive query finds these placeholders when it reads itself, and so takes the kinds of its first part.
  const columns = (await fromColumns(leaf, level, describe)) ?? [];
  known.set(leaf, new Map(columns.map(({ name }) => [name, 'null'])));
  const kinds = await columnKinds(leaf, level, describe);
  const found = new Map<string, StringKind>();
  for (const [i, { name }] of columns.entries()) {
    const kind = isPadding(kinds[i]) || kinds[i] === 'varchar' ? kinds[i] : undefined;
    // Columns of one name cannot be told apart.
    const isDoubtful = found.has(name) && (isPadding(kind) || isPadding(found.get(name)));
    found.set(name, isDoubtful ? { constants: [] } : kind);
  }
  known.set(leaf, found);
  return found;
}

/** The string kind of a bound expression. For an array, it is the kind of the elements. */
export async function kindOf(expr: Expr, scope: Scope, describe: Describe): Promise<StringKind> {
  const constant = stringOf(expr);
  if (constant !== undefined) return { constant };
  if (isUntyped(expr) || (expr.kind === 'call' && expr.name === 'list_value' && expr.args.length === 0)) return 'null';
  if (expr.kind === 'cast') return expr.padding ?? kindOfType(expr.type);
  if (expr.kind === 'collate') return kindOf(expr.operand, scope, describe);
  if (expr.kind === 'call' && expr.name === 'unnest' && expr.args[0]) return kindOf(expr.args[0], scope, describe);
  if (expr.kind === 'position' && scope.from?.kind === 'derived')
    return (await columnKinds(scope.from, scope, describe))[expr.index - 1];
  if (expr.kind === 'form' && expr.form === 'COALESCE')
    return commonKind(await mapInTurn(expr.args, (arg) => kindOf(arg, scope, describe)));
  if (expr.kind === 'subquery' && expr.test === 'scalar') {
    const [kind] = await resultKinds(expr.query, scope, describe);
    return isPadding(kind) ? kind : undefined;
  }
  if (expr.kind !== 'column' || expr.path.length > 2) return undefined;
  const [name = '', alias] = expr.path.toReversed();
  for (const level of outwards(scope)) {
    if (level.variables?.includes(alias ?? name)) return undefined;
    for (const leaf of leavesOf(level.from).filter((each) => alias === undefined || each.alias === alias)) {
      const kinds = await kindsIn(leaf, level, describe);
      if (kinds.has(name)) return kinds.get(name);
    }
  }
  return undefined;
}
