/**
 * Chooses a common type for decimals. Where their whole digits and decimals add up to more than 38, DuckDB gives up
 * decimals and so rounds silently. This file gives up whole digits instead, so a value that does not fit fails.
 */

import {
  type Digits,
  digitsOf,
  isDecimal,
  isExact,
  MAX_PRECISION,
  PLAIN_NUMERIC,
  printType,
  readType,
  wideDecimal,
} from '../../../parser/syntax/types.ts';
import { call, cast, form, NULL, select } from '../../../parser/tree/build.ts';
import type { Call, Expr, Query, SetOperation, Subquery, TypedColumn } from '../../../parser/tree/query.ts';
import { mapInTurn } from '../../../parser/tree/walk.ts';
import { asNumber } from '../../expressions/numerals.ts';
import type { TypeOf } from '../../expressions/scope.ts';
import { hasOwnType, stringOf } from '../../expressions/template.ts';

type ColumnTypes = readonly (string | undefined)[];

const DIMENSIONS = /(\[\])*$/;

function elementDigits(type: string | undefined): Digits | undefined {
  return digitsOf(type?.replace(DIMENSIONS, ''));
}

/** The common type, or undefined if DuckDB's own keeps every decimal. It is an array type if the first type is. */
export function commonDecimal(types: ColumnTypes): string | undefined {
  const digits = types.flatMap((type) => elementDigits(type) ?? []);
  const whole = digits.reduce((most, each) => Math.max(most, each.whole), 0);
  const scale = digits.reduce((most, each) => Math.max(most, each.scale), 0);
  if (digits.length < types.length || whole + scale <= MAX_PRECISION) return undefined;
  return wideDecimal(scale) + DIMENSIONS.exec(types[0] ?? '')?.[0];
}

/** Casts values that must share a type, such as the branches of a CASE, to a decimal type that keeps every decimal. */
export async function withCommonScale(values: readonly Expr[], typeOf: TypeOf): Promise<readonly Expr[]> {
  const typed = values.filter(hasOwnType);
  if (typed.length < 2) return values;
  const types = new Map<Expr, string>();
  for (const value of typed) {
    const type = await typeOf(value);
    if (!type || !elementDigits(type)) return values;
    types.set(value, type);
  }
  const common = commonDecimal([...types.values()]);
  if (!common) return values;
  return values.map((value) => {
    const type = types.get(value);
    return type ? cast(value, common.replace(DIMENSIONS, DIMENSIONS.exec(type)?.[0] ?? '')) : value;
  });
}

/** By function, the places of the arguments that DuckDB brings to one type. */
const COMMON_ARGUMENTS = new Map(
  Object.entries({
    lag: [0, 2],
    lead: [0, 2],
    if: [1, 2],
    ifnull: [0, 1],
    array_append: [0, 1],
    array_prepend: [0, 1],
    array_cat: [0, 1],
    array_position: [0, 1],
    array_positions: [0, 1],
    array_remove: [0, 1],
    array_replace: [0, 1, 2],
  }),
);

export async function withCommonArguments(expr: Call, typeOf: TypeOf): Promise<Call> {
  const places = COMMON_ARGUMENTS.get(expr.name);
  if (!places) return expr;
  const written = expr.args.filter((_, i) => places.includes(i));
  const [first = NULL] = written;
  const isNumeral = written.some((arg) => stringOf(arg) !== undefined) && isDecimal(await typeOf(first));
  const values = await withCommonScale(isNumeral ? written.map(asNumber) : written, typeOf);
  return { ...expr, args: expr.args.map((arg, i) => values[places.indexOf(i)] ?? arg) };
}

/** The columns of a query, which may read the enclosing queries. Empty if they cannot be determined. */
export async function columnsOf(query: Query, typeOf: TypeOf): Promise<readonly TypedColumn[]> {
  const row = select([call('struct_pack', form('UNPACK', { kind: 'star', columns: {} }))], { kind: 'derived', query });
  const type = readType((await typeOf({ kind: 'subquery', test: 'scalar', query: row })) ?? 'VARCHAR');
  return type.kind === 'struct' ? type.fields.map(({ name, type }) => ({ name, type: printType(type) })) : [];
}

/** The query with each column cast to the type in its place, if there is one. */
export function retyped(query: Query, columns: readonly TypedColumn[], types: ColumnTypes): Query {
  if (columns.every(({ type }, i) => (types[i] ?? type) === type)) return query;
  const items = columns.map(({ name, type }, i) => {
    const [value, wanted = type] = [{ kind: 'position', index: i + 1 } as const, types[i]];
    return { expr: wanted === type ? value : cast(value, wanted), alias: name };
  });
  return { kind: 'select', items, from: { kind: 'derived', query } };
}

/** Casts the inputs of a UNION, INTERSECT or EXCEPT to column types that keep every decimal. */
export async function withCommonColumns(query: SetOperation, typeOf: TypeOf): Promise<SetOperation> {
  const whole = await columnsOf(query, typeOf);
  if (!whole.some(({ type }) => type.startsWith(`DECIMAL(${MAX_PRECISION},`))) return query;
  const inputs = await mapInTurn(query.inputs, async (input) => ({ input, columns: await columnsOf(input, typeOf) }));
  const common = ({ name }: TypedColumn, i: number): string | undefined =>
    commonDecimal(
      inputs.flatMap(({ columns }) => {
        const type = (query.byName ? columns.find((each) => each.name === name) : columns[i])?.type;
        // A column of NULLs or of strings is described as text.
        return type === undefined || type === 'VARCHAR' ? [] : [type];
      }),
    );
  return { ...query, inputs: inputs.map(({ input, columns }) => retyped(input, columns, columns.map(common))) };
}

/** Casts both sides of IN or ANY over a subquery to types that keep every decimal. The operand may be a row. */
export async function withCommonOperand(expr: Subquery, typeOf: TypeOf): Promise<Subquery> {
  const { operand, query } = expr;
  const row = operand?.kind === 'call' && operand.name === 'row' ? operand : undefined;
  const values = row?.args ?? (operand ? [operand] : []);
  const own = await mapInTurn(values, (value) => typeOf(value));
  if (!own.some(elementDigits)) return expr;
  const columns = await columnsOf(query, typeOf);
  const types = own.map((type, i) => commonDecimal([type, columns[i]?.type]));
  const args = values.map((value, i) => (types[i] ? cast(value, types[i]) : value));
  return { ...expr, operand: row ? { ...row, args } : args[0], query: retyped(query, columns, types) };
}

/**
 * DuckDB casts each step of a recursive query to the types of its first, and so would round a balance that earns
 * interest to the opening amount's decimals. This gives the first query, with room for what the step computes.
 */
export async function widenedAnchor(anchor: Query, step: Query, typeOf: TypeOf): Promise<Query> {
  const columns = await columnsOf(anchor, typeOf);
  const computed = columns.some(({ type }) => isExact(type)) ? await columnsOf(step, typeOf) : [];
  const types = columns.map(({ type }, i) => {
    const [own, next] = [digitsOf(type), isDecimal(computed[i]?.type) ? digitsOf(computed[i]?.type) : undefined];
    if (!own || !next || (next.scale <= own.scale && next.whole <= own.whole)) return undefined;
    return wideDecimal(next.scale > own.scale ? Math.max(next.scale, PLAIN_NUMERIC.scale) : own.scale);
  });
  return retyped(anchor, columns, types);
}
