/**
 * Rewrites the clauses that sort or match jsonb values. ORDER BY sorts by the values' keys, DISTINCT and set operations
 * become GROUP BY, and USING compares canonical forms.
 */

import { present, unsupported } from '../../../parser/error.ts';
import { printExpr } from '../../../parser/printing/printer.ts';
import type { Describe } from '../../../parser/queries/scratch-database.ts';
import { PRIVATE } from '../../../parser/quote.ts';
import { JSONB_FIELD } from '../../../parser/syntax/types.ts';
import { allOf, call, column, number, operator, select } from '../../../parser/tree/build.ts';
import type {
  Expr,
  From,
  Join,
  Query,
  Select,
  SelectItem,
  SetOperation,
  TypedColumn,
} from '../../../parser/tree/query.ts';
import { allParts, mapInTurn, type TreeNode } from '../../../parser/tree/walk.ts';
import { shapeOf } from '../../expressions/literals.ts';
import { outwards, type Scope, typesIn } from '../../expressions/scope.ts';
import { canonical, equalityKey, hasSortKey, holdsJsonb, type KeyFunction, sortKey } from '../json/jsonb-keys.ts';
import { expandStars, fromColumns, isSameName, nameOf, resultNames } from '../scoping/from-columns.ts';
import { columnsOf } from '../values/common-types.ts';
import { groupedByValue, placeOf } from './jsonb-groups.ts';

const ROWS = `${PRIVATE}rows`;

/** Whether a query may involve jsonb or a multidimensional array. Most do not, and so skip the type look-ups. */
function seesJsonb(part: TreeNode, scope: Scope): boolean {
  const around = [...outwards(scope)].flatMap((level) =>
    [level.from ?? [], level.with?.map(({ query }) => query) ?? []].flat(),
  );
  return [part, ...around]
    .flatMap((each) => allParts(each))
    .some(
      (each) =>
        (each.kind === 'relation' && each.columns.some(({ type }) => hasSortKey(type))) ||
        (each.kind === 'cast' && hasSortKey(each.type)) ||
        (each.kind === 'form' && each.form === 'ARRAY' && (shapeOf(each)?.length ?? 0) > 1) ||
        (each.kind === 'call' && each.argNames?.[0] === JSONB_FIELD),
    );
}

function rowsColumn(place: number): Expr {
  return column(ROWS, `column ${place}`);
}

/** A SELECT of the columns of `rows`. Any further column of `rows` can be read with `rowsColumn`. */
function over(rows: Query, names: readonly string[], extra = 0): Select {
  const columnAliases = Array.from({ length: names.length + extra }, (_, i) => `column ${i}`);
  const items = names.map((alias, i) => ({ expr: rowsColumn(i), alias }));
  return { kind: 'select', items, from: { kind: 'derived', query: rows, alias: ROWS, columnAliases } };
}

function groupedBy(query: Select, keys: readonly Expr[]): Select {
  return { ...query, groupBy: { keys, sets: [[...keys.keys()]] } };
}

/** The distinct rows of a query, as a GROUP BY of all its columns. */
function distinctRows(rows: Query, names: readonly string[]): Select {
  const keys = names.map((_, i) => rowsColumn(i));
  return groupedBy(over(rows, names), keys);
}

function bare<T extends Query>(query: T): T {
  return { ...query, with: undefined, orderBy: undefined, limit: undefined, offset: undefined };
}

function withModifiers(query: Select, { orderBy, limit, limitIsPercent, offset, ...source }: Query): Select {
  return { ...query, with: source.with, orderBy, limit, limitIsPercent, offset };
}

/** INTERSECT and EXCEPT count each group's rows by input. With ALL, the nth of equal rows in each input make a group. */
async function setAsGroups(query: SetOperation, columns: readonly TypedColumn[]): Promise<Select> {
  const names = columns.map(({ name }) => name);
  const values = names.map((_, i) => rowsColumn(i));
  const union = (inputs: readonly Query[]): Query => ({ ...bare(query), operator: 'UNION', all: true, inputs });
  if (query.operator === 'UNION') return (query.all ? over : distinctRows)(union(query.inputs), names);
  const partitionBy = await mapInTurn(columns, ({ type }, i) => equalityKey(rowsColumn(i), type));
  const ordinal = query.all ? { ...call('row_number'), over: { partitionBy, orderBy: [] } } : number(0);
  const tagged = query.inputs.map((input, i) => select([...values, number(i), ordinal], over(input, names).from));
  const isIn = query.inputs.map((_, i) => call('bool_or', operator('=', rowsColumn(names.length), number(i))));
  const having = allOf(isIn.map((test, i) => (i > 0 && query.operator === 'EXCEPT' ? operator('NOT', test) : test)));
  return { ...groupedBy(over(union(tagged), names, 2), [...values, rowsColumn(names.length + 1)]), having };
}

/** Rewrites SELECT DISTINCT as GROUP BY. `rows` is the query without DISTINCT and its modifiers. */
function distinctAsGroups(query: Select, items: readonly SelectItem[], rows: Select): Select {
  const names = items.map((item) => present(nameOf(item)));
  const orderBy = query.orderBy?.map((order) => {
    const { expr } = order;
    const places = [
      placeOf(expr, names),
      items.findIndex((item) => printExpr(item.expr) === printExpr(expr)),
      items.findIndex(
        (item) =>
          item.expr.kind === 'column' &&
          expr.kind === 'column' &&
          item.expr.path.at(-1) === expr.path.at(-1) &&
          Math.min(item.expr.path.length, expr.path.length) === 1,
      ),
    ];
    const place = places.find((each) => each >= 0);
    if (place === undefined) throw unsupported('ordering distinct jsonb values by what is not in the select list');
    return { ...order, expr: number(place + 1) };
  });
  return withModifiers(distinctRows(rows, names), { ...query, orderBy });
}

/** The query with its ORDER BY on a SELECT around it. */
async function sortedOutside(
  query: Select,
  items: readonly SelectItem[],
  parent: Scope,
  describe: Describe,
): Promise<Select> {
  const names = items.map((item) => present(nameOf(item)));
  const hidden = (query.orderBy ?? []).filter(({ expr }) => placeOf(expr, names) < 0);
  const all = [...items, ...hidden.map(({ expr }, i) => ({ expr, alias: `${PRIVATE}${i}` }))];
  const orderBy = query.orderBy?.map((order) => ({
    ...order,
    expr: rowsColumn(hidden.includes(order) ? names.length + hidden.indexOf(order) : placeOf(order.expr, names)),
  }));
  const rows = await selectByValue({ ...bare(query), items: all }, parent, describe);
  return withModifiers(over(rows, names, hidden.length), { ...query, orderBy });
}

async function selectByValue(query: Select, parent: Scope, describe: Describe): Promise<Select> {
  const scope: Scope = { parent, from: query.from };
  const typeOf = typesIn(scope, describe);
  const expanded = await expandStars(query.items, scope, describe);
  const items = expanded ?? query.items;
  if (query.distinctOn?.length === 0) {
    const rows = await selectByValue({ ...bare(query), distinctOn: undefined }, parent, describe);
    const columns = await columnsOf(rows, typesIn(parent, describe));
    const outputs = expanded ?? columns.map(({ name }) => ({ expr: column(name) }));
    if (columns.some(({ type }) => holdsJsonb(type)))
      return selectByValue(distinctAsGroups(query, outputs, rows), parent, describe);
  }
  const meaning = (key: Expr): Expr => expanded?.[placeOf(key, expanded.map(nameOf))]?.expr ?? key;
  // A sort key would evaluate a computed result column again, which is wrong if it is volatile or returns rows.
  const computed = (query.orderBy ?? [])
    .map(({ expr }) => meaning(expr))
    .filter((expr) => expr.kind !== 'column' && items.some((item) => item.expr === expr));
  if (expanded && !query.distinctOn && (await mapInTurn(computed, (expr) => typeOf(expr))).some(hasSortKey))
    return selectByValue(await sortedOutside(query, expanded, parent, describe), parent, describe);
  const keyed = async (written: Expr, key: KeyFunction): Promise<Expr> => {
    const type = await typeOf(meaning(written));
    return (key === sortKey ? hasSortKey : holdsJsonb)(type) ? key(meaning(written), type) : written;
  };
  const sorted: Select = {
    ...query,
    distinctOn: query.distinctOn && (await mapInTurn(query.distinctOn, (expr) => keyed(expr, equalityKey))),
    orderBy: await mapInTurn(query.orderBy ?? [], async (order) => ({
      ...order,
      expr: await keyed(order.expr, sortKey),
    })),
  };
  return groupedByValue(sorted, items, scope, describe);
}

/** Rewrites a bound query whose CTEs are in `scope`. The UNION of a recursive CTE (`isRecursive`) must stay a UNION. */
export async function queryByValue(
  query: Query,
  scope: Scope,
  isRecursive: boolean,
  describe: Describe,
): Promise<Query> {
  const isOrdered = Boolean(query.orderBy?.length);
  const groups = query.kind === 'set' ? !query.all || query.operator !== 'UNION' : query.distinctOn || query.groupBy;
  if (!(isOrdered || groups) || !seesJsonb(query, scope)) return query;
  if (query.kind === 'select') return selectByValue(query, scope, describe);
  const described = await columnsOf(bare(query), typesIn(scope, describe));
  if (!described.some(({ type }) => (isOrdered ? hasSortKey : holdsJsonb)(type))) return query;
  const names = await resultNames(query, scope, describe);
  const columns = described.map(({ name, type }, i) => ({ name: names?.[i] ?? name, type }));
  if (!isRecursive) return selectByValue(withModifiers(await setAsGroups(query, columns), query), scope, describe);
  return { ...query, inputs: await mapInTurn(query.inputs, (input) => withCanonical(input, columns, () => true)) };
}

async function withCanonical(
  query: Query,
  columns: readonly TypedColumn[],
  isChosen: (name: string) => boolean,
): Promise<Select> {
  const items = await mapInTurn(columns, async ({ name, type }, i) => ({
    expr: isChosen(name) ? await canonical(rowsColumn(i), type) : rowsColumn(i),
    alias: name,
  }));
  const names = columns.map(({ name }) => name);
  return { ...over(query, names), items };
}

/** Rewrites a bound join. DuckDB compares the columns of USING itself, so jsonb ones are put in canonical form. */
export async function joinByValue(join: Join, parent: Scope, describe: Describe): Promise<Join> {
  if (!(join.using?.length || join.method === 'NATURAL') || !seesJsonb(join, parent)) return join;
  const sides = await mapInTurn([join.left, join.right], (side) => fromColumns(side, { parent, from: join }, describe));
  const isShared = (name: string): boolean =>
    join.method === 'NATURAL'
      ? sides.every((side) => side?.some((each) => isSameName(each.name, name)))
      : (join.using ?? []).some((each) => isSameName(each, name));
  const changed = async (from: From): Promise<From> => {
    if (from.kind === 'join') return { ...from, left: await changed(from.left), right: await changed(from.right) };
    const rows = select([{ kind: 'star' }], from);
    const columns = await columnsOf(rows, typesIn({ parent, from: join.left }, describe));
    if (!columns.some(({ name, type }) => isShared(name) && holdsJsonb(type))) return from;
    return { kind: 'derived', query: await withCanonical(rows, columns, isShared), alias: from.alias };
  };
  return { ...join, left: await changed(join.left), right: await changed(join.right) };
}
