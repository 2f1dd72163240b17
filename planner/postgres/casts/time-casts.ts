/** Casts to dates, times and intervals. */

import { JSONB } from '../../../parser/syntax/types.ts';
import { call, cast, text } from '../../../parser/tree/build.ts';
import type { Cast, Expr, TimeModifier } from '../../../parser/tree/query.ts';
import type { TypeOf } from '../../expressions/scope.ts';
import { isUntyped, sql, textOf } from '../../expressions/template.ts';
import { UNITS, unitNamed } from '../time-input/interval-input.ts';
import { DAY, MICROS_TO_2000 } from '../time-input/time-fields.ts';
import { respelledCast } from '../time-input/time-literals.ts';
import { CLOCK, DAYS, intervalOf, MONTHS } from '../values/intervals.ts';
import { unwrapped } from '../values/jsonb.ts';
import { timeFromText } from './time-columns.ts';

/** The types that stand for timestamp(0) and timestamp(3). */
const PRECISIONS = new Map([
  ['TIMESTAMP_S', 0],
  ['TIMESTAMP_MS', 3],
]);
const CONVERSIONS: Readonly<Record<string, string>> = {
  'TIMESTAMP TIME': 'CASE WHEN NOT isinf($1) THEN CAST($1 AS TIME) END',
  'TIMESTAMPTZ TIME': 'CASE WHEN NOT isinf($1) THEN CAST(CAST($1 AS TIMESTAMP) AS TIME) END',
  'TIMESTAMPTZ TIMETZ': 'CASE WHEN NOT isinf($1) THEN CAST($1 AS TIMETZ) END',
  'TIME INTERVAL': 'to_microseconds(epoch_us($1))',
  'INTERVAL TIME': `CAST('00:00:00' AS TIME) + to_microseconds(${CLOCK} % ${DAY})`,
};

export function isTemporal(type: string | undefined): boolean {
  return /^(DATE|TIME|INTERVAL)[^[]*$/.test(type ?? '');
}

/** Template text for a time of day with its zone, from microseconds since midnight and the zone of another. */
function withZoneOf(micros: string, other: string): string {
  return `CAST(CAST(to_microseconds(${micros}) AS VARCHAR) || regexp_extract(CAST(${other} AS VARCHAR), '[+-].*') AS TIMETZ)`;
}

/** Drops the fields of an interval that are smaller than its last, and rounds seconds. */
export function restricted(value: Expr, type: string, { fields, precision = 6 }: TimeModifier): Promise<Expr> | Expr {
  const rounded = (micros: string): string => `round(${micros}, ${precision - 6})`;
  const { part, size } = UNITS[unitNamed(fields?.split(' ').at(-1) ?? '') ?? 'second'];
  if (type === 'INTERVAL' && fields && !fields.endsWith('second')) {
    const months = part === 'months' ? `${MONTHS} // ${size} * ${size}` : MONTHS;
    const clock = part === 'micros' ? `${CLOCK} // ${size} * ${size}` : '0';
    return sql(intervalOf(months, part === 'months' ? '0' : DAYS, clock), value);
  }
  if (precision >= 6) return value;
  if (type === 'INTERVAL') return sql(intervalOf(MONTHS, DAYS, rounded(CLOCK)), value);
  if (type === 'TIME') return sql(`CAST(CAST(to_microseconds(${rounded('epoch_us($1)')}) AS VARCHAR) AS TIME)`, value);
  if (type === 'TIMETZ') return sql(withZoneOf(rounded('epoch_us(CAST($1 AS TIME))'), '$1'), value);
  const micros = `${rounded(`epoch_us($1) - ${MICROS_TO_2000}`)} + ${MICROS_TO_2000}`;
  return sql(`CASE WHEN isfinite($1) THEN make_${type.toLowerCase()}(${micros}) ELSE $1 END`, value);
}

/** Rewrites the cast of a string constant. Postgres has no nanosecond types, so DuckDB reads their ISO forms itself. */
export function timeLiteral(expr: Cast, literal: string): Expr {
  if (expr.type.endsWith('_NS') && /^\d{4}-|^\d\d:/.test(literal)) return expr;
  const type = expr.type.replace(/_\w+$/, '');
  const read = respelledCast({ ...expr, type }, literal);
  return { ...expr, operand: type === expr.type || read.operand.kind === 'literal' ? read.operand : read };
}

async function converted(expr: Cast, typeOf: TypeOf): Promise<Expr> {
  const { operand, type } = expr;
  const literal = textOf(operand);
  if (literal !== undefined && !expr.orNull) return timeLiteral({ ...expr, operand: text(literal) }, literal);
  if (isUntyped(operand)) return expr;
  const from = await typeOf(operand);
  if (from === JSONB) return converted({ ...expr, operand: unwrapped(operand) }, typeOf);
  if (from === 'JSON') return (await timeFromText(call('json_extract_string', operand, text('$')), expr)) ?? expr;
  const conversion = CONVERSIONS[`${from} ${type}`];
  const value = await (from === 'VARCHAR' ? timeFromText(operand, expr) : conversion && sql(conversion, operand));
  return value ? { ...expr, operand: value } : expr;
}

export async function timeCast(expr: Cast, typeOf: TypeOf): Promise<Expr> {
  const { modifier, ...plain } = expr;
  const precision = expr.orNull ? undefined : PRECISIONS.get(expr.type);
  if (precision === undefined) {
    const value = await converted(expr, typeOf);
    if (!modifier || value.kind !== 'cast') return value;
    return { ...plain, operand: await restricted(cast(value.operand, expr.type), expr.type, modifier) };
  }
  const literal = textOf(expr.operand);
  const isRound =
    literal === undefined
      ? isUntyped(expr.operand) || (await typeOf(expr.operand)) === expr.type
      : /^2/.test(literal) && !/\.\d{7}/.test(literal);
  if (isRound) return converted(expr, typeOf);
  const exact = await converted({ ...expr, type: 'TIMESTAMP' }, typeOf);
  return { ...expr, operand: await restricted(exact, 'TIMESTAMP', { precision }) };
}
