/** A string in VALUES or in a set operation takes the type of the rest of its column. */

import { SqlError } from '../../../parser/error.ts';
import { isExact, isFloat } from '../../../parser/syntax/types.ts';
import { NULL } from '../../../parser/tree/build.ts';
import type { Expr, Query } from '../../../parser/tree/query.ts';
import { contains, mapInTurn } from '../../../parser/tree/walk.ts';
import { asNumber } from '../../expressions/numerals.ts';
import type { TypeOf } from '../../expressions/scope.ts';
import { stringOf } from '../../expressions/template.ts';
import { typedAs, withCommonType } from '../casts/casts.ts';
import { columnsOf } from '../values/common-types.ts';

/** The string literal in each position of a select list, if there is one. */
function stringsIn(query: Query): (string | undefined)[] {
  if (query.kind !== 'select' || query.items.some(({ expr }) => contains(expr, ({ kind }) => kind === 'star')))
    return [];
  return query.items.map(({ expr }) => stringOf(expr));
}

/** Reads a string as `type`. An invalid one stays text, since a label such as 'Total' beside dates can only be text. */
function typed(string: Expr, type: string): Expr {
  if (isExact(type)) return asNumber(string);
  const text = stringOf(string) ?? '';
  if (isFloat(type) && asNumber(string) === string && !/^\s*[+-]?(nan|inf(inity)?)\s*$/i.test(text)) return string;
  if (type === 'UUID' && !/^\{?(-?[\da-f]){32}\}?$/i.test(text)) return string;
  try {
    return typedAs(string, type);
  } catch (error) {
    if (error instanceof SqlError && error.code.startsWith('22')) return string;
    throw error;
  }
}

/** Gives the cells of each column of VALUES one type. */
export async function withCommonCells(rows: readonly (readonly Expr[])[], typeOf: TypeOf): Promise<Expr[][]> {
  const columns = await mapInTurn(rows[0] ?? [], (_, i) =>
    withCommonType(
      rows.map((row) => row[i] ?? NULL),
      typeOf,
    ),
  );
  return rows.map((row, place) => row.map((cell, i) => columns[i]?.[place] ?? cell));
}

/** Types the strings in a set operation's inputs. DuckDB would make a column text if any input has a string there. */
export async function withStringsTyped(inputs: readonly Query[], typeOf: TypeOf): Promise<readonly Query[]> {
  const strings = inputs.map(stringsIn);
  // A column of nothing but strings is text.
  const places = [
    ...new Set(strings.flatMap((list) => list.flatMap((each, i) => (each === undefined ? [] : i)))),
  ].filter((place) => strings.some((list) => list[place] === undefined));
  if (places.length === 0) return inputs;
  const columns = await mapInTurn(inputs, (input) => columnsOf(input, typeOf));
  const typeAt = (place: number): string | undefined =>
    columns.map((each) => each[place]?.type).find((type) => type !== undefined && type !== 'VARCHAR');
  return inputs.map((input, n) => {
    if (input.kind !== 'select') return input;
    const items = input.items.map((item, i) => {
      const type = strings[n]?.[i] === undefined ? undefined : typeAt(i);
      return type ? { ...item, expr: typed(item.expr, type) } : item;
    });
    return { ...input, items };
  });
}
