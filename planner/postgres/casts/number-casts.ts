/**
 * Casts to exact numbers. A declared scale asks for rounding. Plain `numeric` does not, so a value that it cannot keep
 * is refused, or keeps a type of its own where no column decides the type.
 */

import { present, SqlError } from '../../../parser/error.ts';
import { quoteText } from '../../../parser/quote.ts';
import {
  digitsOf,
  displayType,
  isDecimal,
  isFloat,
  MAX_PRECISION,
  PLAIN_DECIMAL,
  wideDecimal,
} from '../../../parser/syntax/types.ts';
import { cast, text } from '../../../parser/tree/build.ts';
import type { Cast, Expr } from '../../../parser/tree/query.ts';
import { declarationFor, hasDecimalsPast } from '../../expressions/numeral-sql.ts';
import {
  decimalConstant,
  digitsIn,
  fits,
  type Numeral,
  printNumeral,
  rescaled,
  trimmed,
} from '../../expressions/numerals.ts';
import type { TypeOf } from '../../expressions/scope.ts';
import { failure, rarely, sql, unless } from '../../expressions/template.ts';
import { inputsOf, routine } from '../values/decimals.ts';

/** Postgres turns a float into a numeric through this many significant digits. */
export const FLOAT_DIGITS: Readonly<Record<string, number>> = { DOUBLE: 15, FLOAT: 6 };
export const LARGE_APPROXIMATION = 1e9;

function floatText(from: string): string {
  return `printf('%.${FLOAT_DIGITS[from]}g', $1)`;
}

/**
 * Template text that casts a float to a decimal. Going through text is slow when many digits are dropped, and changes
 * the result only near a rounding tie, so any other float is cast directly.
 */
function floatDigits(from: string, { type, orNull }: Pick<Cast, 'type' | 'orNull'>): string {
  const verb = orNull ? 'TRY_CAST' : 'CAST';
  const units = `abs(CAST($1 AS DOUBLE)) * 1e${digitsOf(type)?.scale}`;
  return `CASE WHEN isfinite($1) AND abs(${units} - floor(${units}) - 0.5) > ${units} * 1e${1 - present(FLOAT_DIGITS[from])}
    THEN ${verb}(CAST($1 AS DOUBLE) AS ${type}) ELSE ${verb}(${floatText(from)} AS ${type}) END`;
}

/** Casts an approximation to a decimal. Unlike a float, a large one keeps its 16th digit, which may be a cent. */
export function approximationAsDecimal(value: Expr, type: string): Promise<Expr> {
  const template = `CASE WHEN abs($1) < ${LARGE_APPROXIMATION} THEN ${floatDigits('DOUBLE', { type })} ELSE CAST(CAST($1 AS VARCHAR) AS ${type}) END`;
  return routine('float digits', type, template, value);
}

/** Marks a double that Postgres would have computed as a numeric, and so would round half away from zero. */
export function approximation(value: Expr): Expr {
  return { kind: 'cast', operand: value, type: 'DOUBLE', standsFor: 'approximation' };
}

/** Fails if a double has overflowed to infinity, where Postgres's numeric would still have every digit. */
export function withinRange(value: Expr): Promise<Expr> {
  return sql(unless('abs($1) > 1e308', 'numeric_value_out_of_range', "'value overflows numeric format'", '$1'), value);
}

export function isApproximation(expr: Expr): boolean {
  return expr.kind === 'cast' && expr.standsFor === 'approximation';
}

/** The float or text under a cast to plain `numeric`. Rounding it directly is faster, and refuses fewer values. */
export function convertedValue(expr: Expr): Expr | undefined {
  const isConversion = expr.kind === 'cast' && (expr.standsFor === 'float digits' || expr.standsFor === 'checked cast');
  return isConversion && expr.type === PLAIN_DECIMAL && !expr.mayBeKey && !expr.orNull && !expr.column
    ? inputsOf(expr)?.[0]
    : undefined;
}

function mayRound({ type, rounds = type === PLAIN_DECIMAL ? 'none' : 'all' }: Cast, isComputed = false): boolean {
  return rounds === 'all' || (rounds === 'computed' && isComputed);
}

function cannotKeep({ type, column }: Cast): string {
  const subject = column ? `column "${column}" of type ${displayType(type)}` : `type ${displayType(type)}`;
  return `numeric field overflow: ${subject} cannot keep a value that needs `;
}

/** Casts a numeric constant to a decimal type, and throws if the type cannot keep it. */
export function constantCast(expr: Cast, numeral: Numeral): Expr {
  const room = present(digitsOf(expr.type));
  const value = mayRound(expr) ? rescaled(numeral, room.scale) : trimmed(numeral);
  if (fits(value, room)) return cast(text(printNumeral(value)), expr.type);
  const own = expr.type === PLAIN_DECIMAL && !expr.column ? decimalConstant(value) : undefined;
  if (own) return own;
  const { whole, scale } = digitsIn(value);
  const kept = Math.min(MAX_PRECISION - whole, Math.max(scale, room.scale));
  const needed = kept < scale ? `text, as it has over ${MAX_PRECISION} digits` : `numeric(${MAX_PRECISION},${kept})`;
  throw new SqlError('numeric_value_out_of_range', cannotKeep(expr) + needed, {
    at: expr.at,
    hint: `Declare ${expr.column ? 'the column' : 'it'} so, or round the value.`,
  });
}

/** `numeral` is template text for the value as text. `kept` gives the decimal, or NULL if the type cannot keep the value. */
async function checked(expr: Cast, numeral: string, kept: string, isRounded: boolean): Promise<Expr> {
  const { type, operand, column, rounds, orNull } = expr;
  const declaration = declarationFor(numeral, present(digitsOf(type)).scale, isRounded);
  const refusal = failure('numeric_value_out_of_range', `${quoteText(cannotKeep(expr))} || ${declaration}`);
  // Text that is not a number is left to fail in the cast itself, whose error says so.
  const refused = `CASE WHEN CASE WHEN isfinite(TRY_CAST(${numeral} AS DOUBLE)) THEN ${refusal} ELSE true END
    THEN CAST(${numeral} AS ${type}) END`;
  return {
    ...(await routine(
      'checked cast',
      type,
      orNull ? kept : `coalesce(${kept}, CASE WHEN $1 IS NOT NULL THEN ${rarely(refused, type)} END)`,
      operand,
    )),
    column,
    rounds,
    orNull,
  };
}

/** A cast of a computed value to an exact type. Undefined where DuckDB's own is right. */
export async function numberCast(expr: Cast, from: string, typeOf: TypeOf): Promise<Expr | undefined> {
  const { operand, type, column, orNull } = expr;
  const room = digitsOf(type);
  if (!room || from === type) return undefined;
  const isRounded = mayRound(expr, from !== 'VARCHAR');
  const original = isRounded && isDecimal(type) ? convertedValue(operand) : undefined;
  if (original) {
    const direct: Cast = { ...expr, operand: original, rounds: 'all' };
    return (await numberCast(direct, (await typeOf(original)) ?? '', typeOf)) ?? direct;
  }
  const digits = digitsOf(from);
  if (digits) {
    if (!column) return !isRounded && digits.scale > room.scale ? operand : undefined;
    if (digits.whole <= room.whole && digits.scale <= room.scale) return undefined;
    const converted = `TRY_CAST($1 AS ${type})`;
    const kept =
      isRounded || digits.scale <= room.scale ? converted : `CASE WHEN ${converted} = $1 THEN ${converted} END`;
    return checked(expr, 'CAST($1 AS VARCHAR)', kept, isRounded);
  }
  if (isApproximation(operand) && (isRounded || !column))
    return { ...expr, operand: await approximationAsDecimal(operand, wideDecimal(room.scale)) };
  if (!isDecimal(type)) return undefined;
  if (isFloat(from) && !column)
    return { ...(await routine('float digits', type, floatDigits(from, expr), operand)), orNull };
  if (isFloat(from) && isRounded)
    return checked(expr, floatText(from), floatDigits(from, { type, orNull: true }), true);
  if (!isFloat(from) && (from !== 'VARCHAR' || (!column && isRounded))) return undefined;
  const numeral = isFloat(from) ? floatText(from) : '$1';
  const converted = `TRY_CAST(${numeral} AS ${type})`;
  return checked(
    expr,
    numeral,
    isRounded ? converted : `CASE WHEN NOT ${hasDecimalsPast(numeral, room.scale)} THEN ${converted} END`,
    isRounded,
  );
}
