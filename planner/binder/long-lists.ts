/** Long lists of constants in IN, ARRAY and VALUES, which reach DuckDB packed. Their items are already bound. */

import { isDecimal, isFloat, isInteger } from '../../parser/syntax/types.ts';
import { call, cast, NULL, select, text } from '../../parser/tree/build.ts';
import { isPauseDue, pause } from '../../parser/tree/pacing.ts';
import type { Cast, Expr, From, SpecialForm } from '../../parser/tree/query.ts';
import { mapInTurn } from '../../parser/tree/walk.ts';
import { checkUnpacked, MAX_UNPACKED_ITEMS, packedList } from '../expressions/packed-constants.ts';
import type { TypeOf } from '../expressions/scope.ts';
import { hasOwnType, stringOf } from '../expressions/template.ts';
import { withCommonOperand } from '../postgres/values/common-types.ts';

/** A shorter list stays as it is written, which lets the engine skip rows by its values. */
const LONG_LIST = 5000;
/** An array loses nothing by being packed. */
const LONG_ARRAY = 500;
const MANY_NUMBERS = 8;

/** A list in which the strings have the type that DuckDB would give them. Undefined if that is not known. */
async function packed(items: readonly Expr[], beside: Expr | undefined, typeOf: TypeOf): Promise<Expr | undefined> {
  if (isPauseDue(items.length)) await pause();
  if (!beside || items.every((item) => stringOf(item) === undefined)) return packedList(items);
  const type = await typeOf(beside);
  // DuckDB would round a string with a fraction to an integer's type.
  if (!type || isInteger(type)) return undefined;
  return packedList(await mapInTurn(items, async (item) => (stringOf(item) === undefined ? item : cast(item, type))));
}

async function packedForm(expr: SpecialForm, typeOf: TypeOf): Promise<Expr | undefined> {
  if (expr.form === 'ARRAY') {
    const typed = expr.args.find(hasOwnType);
    // Packing makes strings text, and they could no longer take the type of what the array meets.
    return typed || expr.args.length > MAX_UNPACKED_ITEMS ? packed(expr.args, typed, typeOf) : undefined;
  }
  const [operand = NULL] = expr.args;
  const list = hasOwnType(operand) ? await packed(expr.args.slice(1), operand, typeOf) : undefined;
  const query = list && select([call('unnest', list)]);
  return query && withCommonOperand({ kind: 'subquery', test: 'any', comparison: '=', operand, query }, typeOf);
}

/**
 * Spells a cast of many numbers to an array of floats or decimals, such as an embedding, as a cast of one string. Each
 * element is read from its digits either way, and one by one they would take a millisecond each to plan.
 */
export function withNumbersAsText(expr: Expr): Expr {
  if (expr.kind !== 'cast' || expr.operand.kind !== 'form' || expr.operand.form !== 'ARRAY') return expr;
  const [{ args }, element] = [expr.operand, expr.type.replace(/\[\]$/, '')];
  if (args.length < MANY_NUMBERS || element === expr.type || !(isFloat(element) || isDecimal(element))) return expr;
  const numbers = args.flatMap((arg) =>
    arg.kind === 'literal' && arg.type === 'number' && /^-?[\d.]+(e[+-]?\d+)?$/i.test(arg.text) ? arg.text : [],
  );
  if (numbers.length < args.length) return expr;
  // An exact zero has no sign, and a float's would keep it.
  return { ...expr, operand: text(`{${numbers.map((each) => (/^-[0.]+(e.*)?$/i.test(each) ? '0' : each))}}`) };
}

/** Whether this is a long IN or ARRAY list, or a cast of a long array. */
export function isLongList(expr: Expr): expr is SpecialForm | Cast {
  if (expr.kind === 'cast')
    return expr.operand.kind === 'form' && expr.operand.form === 'ARRAY' && expr.operand.args.length >= LONG_ARRAY;
  return expr.kind === 'form' && expr.args.length >= LONG_LIST && (expr.form === 'IN' || expr.form === 'ARRAY');
}

export async function withListPacked(expr: SpecialForm | Cast, typeOf: TypeOf): Promise<Expr> {
  if (expr.kind === 'cast')
    return expr.operand.kind === 'form' ? { ...expr, operand: await withListPacked(expr.operand, typeOf) } : expr;
  const short = await packedForm(expr, typeOf);
  if (!short) checkUnpacked(expr.args.length);
  return short ?? expr;
}

/** A subquery of the same rows. Undefined if they are few, or a column's cells are not alike. */
export async function packedRows(from: Extract<From, { kind: 'values' }>, typeOf: TypeOf): Promise<From | undefined> {
  const { rows, alias, columnAliases, sample } = from;
  const [first = []] = rows;
  if (rows.length * first.length < LONG_LIST || rows.length < first.length) return undefined;
  const items: Expr[] = [];
  for (const [i, top] of first.entries()) {
    const cells = rows.map((row) => row[i] ?? NULL);
    const isAllNull = cells.every((cell) => cell.kind === 'literal' && cell.type === 'null');
    const list = isAllNull ? undefined : await packed(cells, cells.find(hasOwnType), typeOf);
    if (!list && !isAllNull) return undefined;
    items.push(list ? call('unnest', list) : top);
  }
  if (items.some(({ kind }) => kind === 'call'))
    return { kind: 'derived', query: select(items), alias, columnAliases, sample };
  return undefined;
}
