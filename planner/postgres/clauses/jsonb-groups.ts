/**
 * GROUP BY of jsonb values, which groups by their equality keys. An expression that reads such a value takes its
 * minimum over the group, so a group of 1.0 and 1.00 shows 1.0.
 */

import { printExpr } from '../../../parser/printing/printer.ts';
import { type Describe, functionTraits } from '../../../parser/queries/scratch-database.ts';
import { PRIVATE } from '../../../parser/quote.ts';
import { call, cast, form, NULL, number, operator } from '../../../parser/tree/build.ts';
import type { Expr, Select, SelectItem } from '../../../parser/tree/query.ts';
import { allParts, contains, mapChildrenAsync, mapInTurn, substitute } from '../../../parser/tree/walk.ts';
import { type Scope, typesIn } from '../../expressions/scope.ts';
import { numberOf } from '../../expressions/template.ts';
import { multipliesRows } from '../arrays/sets.ts';
import { canonical, equalityKey, holdsJsonb } from '../json/jsonb-keys.ts';
import { fromColumns, isSameName, nameOf } from '../scoping/from-columns.ts';
import { columnsOf } from '../values/common-types.ts';
import { wholesOf } from '../values/json-paths.ts';
import { documentOf } from '../values/jsonb.ts';

/** The place of the result column that a key of ORDER BY, DISTINCT ON or GROUP BY names, or -1. */
export function placeOf(key: Expr, names: readonly (string | undefined)[]): number {
  if (key.kind === 'literal') return (numberOf(key) ?? 0) - 1;
  return key.kind === 'column' && key.path.length === 1 ? names.findIndex((name) => isSameName(name, key.path[0])) : -1;
}

function columnsIn(expr: Expr): string[] {
  return allParts(expr).flatMap((part) => (part.kind === 'column' ? part.path.slice(-1) : []));
}

function readsGroup(expr: Expr, aggregates: ReadonlySet<string>): boolean {
  return contains(expr, (part) =>
    part.kind === 'call'
      ? part.over !== undefined || aggregates.has(part.name)
      : part.kind === 'form' && part.form === 'GROUPING',
  );
}

/** The query's keys, with the result columns that they name spelled out. */
async function keysOf(
  { groupBy, from }: Select,
  items: readonly SelectItem[],
  scope: Scope,
  describe: Describe,
): Promise<Expr[]> {
  if (groupBy === undefined) return [];
  const { aggregates } = await functionTraits();
  if (groupBy === 'all') return items.map(({ expr }) => expr).filter((expr) => !readsGroup(expr, aggregates));
  // In GROUP BY a column of FROM comes before a result column of that name.
  const own = (from && (await fromColumns(from, scope, describe))) ?? [];
  const names = items.map(nameOf).map((name) => (own.some((each) => isSameName(each.name, name)) ? undefined : name));
  return groupBy.keys.map((key) => items[placeOf(key, names)]?.expr ?? key);
}

/** Changes each expression that is computed for a group. */
async function mapResults(query: Select, change: (expr: Expr) => Promise<Expr> | Expr): Promise<Select> {
  const names = query.items.map(nameOf);
  const unlessNamed = async (expr: Expr): Promise<Expr> => (placeOf(expr, names) < 0 ? change(expr) : expr);
  return {
    ...query,
    items: await mapInTurn(query.items, async (item) => ({ expr: await change(item.expr), alias: nameOf(item) })),
    having: query.having && (await change(query.having)),
    qualify: query.qualify && (await change(query.qualify)),
    distinctOn: query.distinctOn && (await mapInTurn(query.distinctOn, unlessNamed)),
    orderBy: await mapInTurn(query.orderBy ?? [], async (order) => ({ ...order, expr: await unlessNamed(order.expr) })),
  };
}

/** Whether the query reads only what is grouped. DuckDB cannot see that a key's text, or a part of a key, is grouped too. */
async function isSound(query: Select, documents: readonly Expr[], scope: Scope, describe: Describe): Promise<boolean> {
  const spellings = new Set(documents.map((key) => printExpr(key)));
  const texts = new Set(documents.map((key) => printExpr(documentOf(key))));
  const standIn = (part: Expr): Expr | undefined => {
    if (part.kind === 'cast' && spellings.has(printExpr(part))) return part;
    const isGrouped = wholesOf(part).some((whole) => spellings.has(printExpr(whole))) || texts.has(printExpr(part));
    return isGrouped ? cast(NULL, part.kind === 'cast' ? part.type : 'VARCHAR') : undefined;
  };
  const checked = await mapResults(query, (expr) => substitute(expr, standIn));
  return (await columnsOf({ ...checked, with: undefined }, typesIn(scope.parent ?? {}, describe))).length > 0;
}

/** `items` is the query's select list with its stars spelled out, and `scope` has its FROM. */
export async function groupedByValue(
  written: Select,
  items: readonly SelectItem[],
  scope: Scope,
  describe: Describe,
): Promise<Select> {
  const typeOf = typesIn(scope, describe);
  const keys = await keysOf(written, items, scope, describe);
  const types = await mapInTurn(keys, (key) => typeOf(key));
  const documents = keys.filter((_, i) => holdsJsonb(types[i]));
  if (documents.length === 0) return written;
  const sets = typeof written.groupBy === 'object' ? written.groupBy.sets : [[...keys.keys()]];
  const query: Select = { ...written, items, groupBy: { keys, sets } };
  // The min() added below would let an invalid query read any column, so that query is left unchanged to fail.
  if (!(await isSound(query, documents, scope, describe))) return written;
  const { aggregates } = await functionTraits();
  // An aggregate cannot hold a function that gives rows, so such a key is shown in its canonical form.
  const keyed = await mapInTurn(keys, (key, i) => (multipliesRows(key) ? canonical : equalityKey)(key, types[i]));
  const keyOf = (expr: Expr): Expr | undefined => {
    const forms = [expr, ...wholesOf(expr)].map((each) => printExpr(each));
    return keyed[keys.findIndex((key) => [key, documentOf(key)].some((each) => forms.includes(printExpr(each))))];
  };
  const read = new Set(documents.flatMap(columnsIn).filter((name) => !name.startsWith(PRIVATE)));
  const shown = async (expr: Expr): Promise<Expr> => {
    if (expr.kind === 'form' && expr.form === 'GROUPING')
      return { ...expr, args: expr.args.map((arg) => keyOf(arg) ?? arg) };
    const ofRows = multipliesRows(expr)
      ? keyed[keys.findIndex((key) => printExpr(key) === printExpr(expr))]
      : undefined;
    if (ofRows) return ofRows;
    const isAggregate = expr.kind === 'call' && !expr.over && aggregates.has(expr.name);
    if (isAggregate || expr.kind === 'lambda' || !columnsIn(expr).some((name) => read.has(name))) return expr;
    // With grouping sets, min() can wrap only an expression that is NULL whenever its key is.
    const key = sets.length > 1 ? keyOf(expr) : undefined;
    if (sets.length > 1 ? !key : readsGroup(expr, aggregates) || multipliesRows(expr))
      return mapChildrenAsync(expr, shown);
    const type = await typeOf(expr);
    const least = type ? cast(call('min', expr), type) : call('min', expr);
    return key ? form('CASE', operator('=', form('GROUPING', key), number(0)), least, NULL) : least;
  };
  return mapResults({ ...query, groupBy: { keys: keyed, sets } }, shown);
}
