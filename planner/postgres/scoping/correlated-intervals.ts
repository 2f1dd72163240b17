/**
 * DuckDB evaluates a correlated subquery once for all outer values that compare equal, as '1 mon' and '30 days' do. So a
 * FROM item carries the text of each interval that a subquery may read, and the subquery reads that too.
 */

import type { Describe } from '../../../parser/queries/scratch-database.ts';
import { cast, form, NULL } from '../../../parser/tree/build.ts';
import type { Expr, From, Join, Select } from '../../../parser/tree/query.ts';
import { allParts, type TreeNode } from '../../../parser/tree/walk.ts';
import { carriedColumn, withCarriedColumns } from '../../expressions/carried-columns.ts';
import { leavesOf, outwards, type Scope, typesIn } from '../../expressions/scope.ts';
import { fromColumns } from './from-columns.ts';

function namesWithin(parts: readonly (TreeNode | undefined)[]): string[] {
  return parts
    .flatMap((part) => (part ? allParts(part) : []))
    .flatMap((part) => (part.kind === 'column' ? part.path : []));
}

/** The names that the subqueries and lateral items of a query use. The query is not yet bound. */
export function correlatedNames(query: Select): ReadonlySet<string> {
  const subqueries = (exprs: readonly (Expr | undefined)[]): TreeNode[] =>
    exprs.flatMap((expr) => (expr ? allParts(expr) : [])).filter(({ kind }) => kind === 'subquery');
  const conditions = (from: From | undefined): (Expr | undefined)[] =>
    from?.kind === 'join' ? [from.on, ...conditions(from.left), ...conditions(from.right)] : [];
  const lateral = leavesOf(query.from).filter(
    (leaf) => leaf.kind === 'function' || (leaf.kind === 'derived' && leaf.isLateral),
  );
  const early = namesWithin([...lateral, ...subqueries([query.where, ...conditions(query.from)])]);
  const outputs = [...query.items, ...(query.orderBy ?? [])].map(({ expr }) => expr);
  const late = new Set(namesWithin(subqueries([...outputs, query.having, query.qualify])));
  // After grouping, a subquery can read only the keys.
  return new Set(query.groupBy ? early.filter((name) => !late.has(name)) : [...early, ...late]);
}

/** Adds to a bound FROM item the text of each interval column that a subquery reads. `parent` is the item's scope. */
export async function withIntervalTexts(leaf: Exclude<From, Join>, parent: Scope, describe: Describe): Promise<From> {
  const names = [...outwards(parent)].find(({ siblings }) => !siblings)?.correlatedNames;
  if (!names?.size || !leaf.alias || leaf.kind === 'function') return leaf;
  const scope: Scope = { parent, from: leaf };
  const texts = new Map<string, Expr>();
  for (const { name, expr } of (await fromColumns(leaf, scope, describe)) ?? [])
    if (expr && names.has(name) && (await typesIn(scope, describe)(expr))?.startsWith('INTERVAL'))
      texts.set(`text of ${name}`, cast(expr, 'VARCHAR'));
  return texts.size > 0 ? withCarriedColumns(leaf, leaf.alias, texts) : leaf;
}

/** Makes a correlated reference to a column of `level` read the column's text too. Undefined if it carries no text. */
export function withItsText(expr: Expr | undefined, level: Scope): Expr | undefined {
  if (expr?.kind !== 'column') return undefined;
  const leaf = leavesOf(level.from).find(({ alias }) => alias === expr.path[0]);
  const text = leaf && carriedColumn(leaf, `text of ${expr.path[1]}`);
  return text && form('CASE', form('IS NOT NULL', text), expr, NULL);
}
