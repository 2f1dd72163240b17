/** Rewrites expressions that compare or sort jsonb values, so that they compare the values' keys instead. */

import { present, unsupported } from '../../../parser/error.ts';
import { JSONB } from '../../../parser/syntax/types.ts';
import { call, cast, form, select } from '../../../parser/tree/build.ts';
import type { Call, Expr, OperatorExpr, Order, Subquery } from '../../../parser/tree/query.ts';
import { mapInTurn } from '../../../parser/tree/walk.ts';
import type { TypeOf } from '../../expressions/scope.ts';
import { elementType, hasOwnType, isList, isUntyped, sql } from '../../expressions/template.ts';
import { typedAs } from '../casts/casts.ts';
import { COMPARISON, fieldsOf } from '../rows.ts';
import { columnsOf } from '../values/common-types.ts';
import { checkRankable } from '../values/dimensions.ts';
import { toJsonb } from '../values/jsonb.ts';
import { equalityKey, hasSortKey, holdsJsonb, type KeyFunction, sortKey } from './jsonb-keys.ts';

/** By function, a template over the array, the keys of its elements, the key that is sought, and any other argument. */
const SEARCHES: Readonly<Record<string, string>> = {
  array_remove: 'list_where($1, list_transform($2, lambda item: item IS DISTINCT FROM $3))',
  array_replace:
    'list_transform($1, lambda item, place: CASE WHEN $2[place] IS NOT DISTINCT FROM $3 THEN $4 ELSE item END)',
};
const GATHERS = ['array_agg', 'list'];

function keyingFor(comparison: string): KeyFunction {
  return /^[<>]=?$/.test(comparison) ? sortKey : equalityKey;
}

async function asType(value: Expr, type: string, typeOf: TypeOf): Promise<Expr> {
  if (!hasOwnType(value)) return isUntyped(value) ? cast(value, type) : typedAs(value, type);
  const own = await typeOf(value);
  if (own === 'JSON' && type === JSONB) return toJsonb(value);
  return holdsJsonb(own) ? value : cast(value, type);
}

/** The type of values that are compared with each other, if it holds jsonb. */
async function jsonbTypeOf(values: readonly Expr[], typeOf: TypeOf): Promise<string | undefined> {
  const typed = values.filter((value) => value.kind !== 'literal' && !isUntyped(value));
  // If either side has the type, the first two values show it. The rest of a long IN list is not looked up.
  return (await mapInTurn(typed.slice(0, 2), (value) => typeOf(value))).find(holdsJsonb);
}

/** The keys of values that are compared with each other. Row constructors stay, with keys for fields. */
async function keysOf(values: readonly Expr[], key: KeyFunction, typeOf: TypeOf): Promise<readonly Expr[]> {
  const rows = values.map(fieldsOf);
  const [first] = rows;
  if (first && rows.every((row) => row?.length === first.length)) {
    const columns = await mapInTurn(first, (_, i) =>
      keysOf(
        rows.map((row) => present(row?.[i])),
        key,
        typeOf,
      ),
    );
    return rows.map((_, place) => call('row', ...columns.map((column) => present(column[place]))));
  }
  const type = await jsonbTypeOf(values, typeOf);
  if (!type) return values;
  return mapInTurn(values, async (value) => {
    const typed = await asType(value, type, typeOf);
    return key(typed, (await typeOf(typed)) ?? type);
  });
}

async function operatorByValue(expr: OperatorExpr, typeOf: TypeOf): Promise<Expr> {
  const { operator: name, args } = expr;
  const compares =
    COMPARISON.test(name) || (['@>', '<@', '&&'].includes(name) && isList(await jsonbTypeOf(args, typeOf)));
  return compares ? { ...expr, args: await keysOf(args, keyingFor(name), typeOf) } : expr;
}

/** `x IN (SELECT ...)`, and the same with ANY. */
async function anyByValue(expr: Subquery, operand: Expr, typeOf: TypeOf): Promise<Expr> {
  const columns = await columnsOf(expr.query, typeOf);
  if (!columns.some(({ type }) => holdsJsonb(type))) return expr;
  const key = keyingFor(expr.comparison ?? '=');
  const fields = columns.length > 1 ? fieldsOf(operand) : [operand];
  if (fields?.length !== columns.length) return expr;
  const own = await mapInTurn(columns, async ({ type }, i) =>
    key(holdsJsonb(type) ? await asType(present(fields[i]), type, typeOf) : present(fields[i]), type),
  );
  const columnAliases = columns.map((_, i) => `column${i + 1}`);
  const theirs = await mapInTurn(columns, ({ type }, i) =>
    key({ kind: 'column', path: ['keyed', `column${i + 1}`] }, type),
  );
  return {
    ...expr,
    operand: own.length > 1 ? call('row', ...own) : own[0],
    query: select(theirs, { kind: 'derived', query: expr.query, alias: 'keyed', columnAliases }),
  };
}

function ordersByValue(orders: readonly Order[], typeOf: TypeOf): Promise<Order[]> {
  return mapInTurn(orders, async (order) => ({ ...order, expr: await sortKey(order.expr, await typeOf(order.expr)) }));
}

/** DuckDB sorts distinct values only by themselves. So all are gathered in order, and each that equals the one before is dropped. */
async function distinctList(expr: Call, value: Expr, type: string, typeOf: TypeOf): Promise<Expr> {
  const orders = expr.orderBy?.length ? expr.orderBy : [{ expr: value, descending: false, nullsFirst: false }];
  const list = { ...expr, distinct: false, orderBy: await ordersByValue(orders, typeOf) };
  const isNew = 'list_transform($2, lambda item, place: place = 1 OR item IS DISTINCT FROM $2[place - 1])';
  return sql(`list_where($1, ${isNew})`, list, await equalityKey(list, `${type}[]`));
}

async function aggregateByValue(expr: Call, typeOf: TypeOf): Promise<Expr> {
  const { name, args, over, orderBy } = expr;
  const [value] = args;
  const type = value && (expr.distinct || name === 'min' || name === 'max') ? await typeOf(value) : undefined;
  const keyed: Call = {
    ...expr,
    over: over && {
      ...over,
      partitionBy: await mapInTurn(over.partitionBy, async (part) => equalityKey(part, await typeOf(part))),
      orderBy: await ordersByValue(over.orderBy, typeOf),
    },
  };
  if (value && hasSortKey(type) && /^m(in|ax)$/.test(name) && args.length === 1)
    return { ...keyed, name: `arg_${name}`, args: [value, await sortKey(value, type)] };
  if (value && holdsJsonb(type)) {
    if (name === 'count') return { ...keyed, args: [await equalityKey(value, type)] };
    if (GATHERS.includes(name)) return distinctList(keyed, value, type, typeOf);
    // json_agg and jsonb_agg are rewritten to array_agg, which is then passed through this function.
    if (/^jsonb?_agg$/.test(name)) return expr;
    throw unsupported(`${name} of distinct jsonb values`, { at: expr.at, hint: 'Put SELECT DISTINCT in a subquery.' });
  }
  if (/^(mode|quantile_)/.test(name) && orderBy?.[0] && holdsJsonb(await typeOf(orderBy[0].expr)))
    throw unsupported('an ordered-set aggregate of jsonb', { at: expr.at, hint: 'Take the value out with ->> first.' });
  return { ...keyed, orderBy: orderBy && (await ordersByValue(orderBy, typeOf)) };
}

async function choiceByValue(expr: Call, typeOf: TypeOf): Promise<Expr> {
  const type = await jsonbTypeOf(expr.args, typeOf);
  if (!type) return expr;
  const values = await mapInTurn(expr.args, (arg) => asType(arg, type, typeOf));
  const list = form('ARRAY', ...values);
  if (expr.name === 'nullif')
    return cast(
      await sql('CASE WHEN $2[1] = $2[2] THEN NULL ELSE $1[1] END', list, await equalityKey(list, `${type}[]`)),
      type,
    );
  const chosen = `$1[list_position($2, list_${expr.name === 'least' ? 'min' : 'max'}($2))]`;
  return cast(await sql(chosen, list, await sortKey(list, `${type}[]`)), type);
}

async function searchByValue(expr: Call, typeOf: TypeOf): Promise<Expr> {
  const [array, sought, ...others] = expr.args;
  const type = array && (await typeOf(array));
  if (!array || !sought || !holdsJsonb(type) || !isList(type)) return expr;
  const element = elementType(type);
  const keys = [await equalityKey(array, type), await equalityKey(await asType(sought, element, typeOf), element)];
  const template = SEARCHES[expr.name];
  if (!template) return { ...expr, args: [...keys, ...others] };
  return sql(template, array, ...keys, ...(await mapInTurn(others, (other) => asType(other, element, typeOf))));
}

/** Rewrites an expression whose operands are bound, before any other rule. It is unchanged if it compares no jsonb. */
export async function comparedByValue(expr: Expr, typeOf: TypeOf): Promise<Expr> {
  await checkRankable(expr, typeOf);
  if (expr.kind === 'operator') return operatorByValue(expr, typeOf);
  if (expr.kind === 'form' && (expr.form === 'IN' || expr.form === 'BETWEEN'))
    return { ...expr, args: await keysOf(expr.args, expr.form === 'IN' ? equalityKey : sortKey, typeOf) };
  if (expr.kind === 'subquery' && expr.operand) return anyByValue(expr, expr.operand, typeOf);
  if (expr.kind !== 'call') return expr;
  if (['nullif', 'greatest', 'least'].includes(expr.name)) return choiceByValue(expr, typeOf);
  if (/^array_(positions?|remove|replace)$/.test(expr.name)) return searchByValue(expr, typeOf);
  const sorts = expr.over || expr.orderBy?.length || expr.distinct || /^m(in|ax)$/.test(expr.name);
  return sorts ? aggregateByValue(expr, typeOf) : expr;
}
