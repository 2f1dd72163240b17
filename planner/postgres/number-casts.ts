/**
 * Casts to exact numbers. A declared scale asks for rounding. Plain `numeric` does not, so a value that it cannot keep
 * is refused, or keeps a type of its own where no column decides the type.
 */
import { cast, text } from '../../parser/build.ts';
import { present, SqlError } from '../../parser/error.ts';
import type { Cast, Expr } from '../../parser/query.ts';
import { quoteText } from '../../parser/quote.ts';
import {
  digitsOf,
  displayType,
  FREE_DECIMAL,
  FREE_NUMERIC,
  isDecimal,
  isFloat,
  MAX_PRECISION,
} from '../../parser/types.ts';
import { declarationFor, hasDecimalsPast } from '../numeral-sql.ts';
import { decimalConstant, digitsIn, fits, type Numeral, printNumeral, rescaled, trimmed } from '../numerals.ts';
import { routine } from './decimals.ts';
import { failure } from './template.ts';

/** Postgres turns a float into a numeric through this many significant digits. */
export const FLOAT_DIGITS: Readonly<Record<string, number>> = { DOUBLE: 15, FLOAT: 6 };

function floatText(from: string): string {
  return `printf('%.${FLOAT_DIGITS[from]}g', $1)`;
}

export function floatToDecimal(value: Expr, from: string, type: string): Promise<Expr> {
  return routine('float digits', type, floatText(from), value);
}

/** Marks a double that Postgres would have computed as a numeric, and so would round half away from zero. */
export function approximation(value: Expr): Expr {
  return { kind: 'cast', operand: value, type: 'DOUBLE', standsFor: 'approximation' };
}

export function isApproximation(expr: Expr): boolean {
  return expr.kind === 'cast' && expr.standsFor === 'approximation';
}

function mayRound({ type, column }: Cast): boolean {
  return column?.mayRound ?? type !== FREE_DECIMAL;
}

function cannotKeep({ type, column }: Cast): string {
  const subject = column ? `column "${column.name}" of type ${displayType(type)}` : `type ${displayType(type)}`;
  return `numeric field overflow: ${subject} cannot keep a value that needs `;
}

/** A constant as a decimal. */
export function constantCast(expr: Cast, numeral: Numeral): Expr {
  const room = present(digitsOf(expr.type));
  const value = mayRound(expr) ? rescaled(numeral, room.scale) : trimmed(numeral);
  if (fits(value, room)) return cast(text(printNumeral(value)), expr.type);
  const own = expr.type === FREE_DECIMAL && !expr.column ? decimalConstant(value) : undefined;
  if (own) return own;
  const { whole, scale } = digitsIn(value);
  const kept = Math.min(MAX_PRECISION - whole, Math.max(scale, room.scale));
  const needed = kept < scale ? `text, as it has over ${MAX_PRECISION} digits` : `numeric(${MAX_PRECISION},${kept})`;
  throw new SqlError('numeric_value_out_of_range', cannotKeep(expr) + needed, {
    at: expr.at,
    hint: `Declare ${expr.column ? 'the column' : 'it'} so, or round the value.`,
  });
}

/** `numeral` is template text for the value as text, and `isKept` for whether `converted` lost none of its decimals. */
async function checked(expr: Cast, numeral: string, converted: string, isKept: string): Promise<Expr> {
  const { scale } = present(digitsOf(expr.type));
  const declaration = declarationFor(numeral, scale, mayRound(expr));
  const refusal = failure('numeric_value_out_of_range', `${quoteText(cannotKeep(expr))} || ${declaration}`);
  // What is no number at all fails in the cast itself, which says so.
  const refused = `CASE WHEN CASE WHEN isfinite(TRY_CAST(${numeral} AS DOUBLE)) THEN ${refusal} ELSE true END
    THEN CAST(${numeral} AS ${expr.type}) END`;
  const kept = mayRound(expr) ? converted : `CASE WHEN ${isKept} THEN ${converted} END`;
  return {
    ...(await routine('checked cast', expr.type, `coalesce(${kept}, ${refused})`, expr.operand)),
    column: expr.column,
  };
}

/** A cast of a computed value to an exact type. Undefined where DuckDB's own is right. */
export async function numberCast(expr: Cast, from: string): Promise<Expr | undefined> {
  const { operand, type, column } = expr;
  const room = digitsOf(type);
  if (!room || from === type) return undefined;
  const digits = digitsOf(from);
  if (digits) {
    if (!column) return type === FREE_DECIMAL && digits.scale > FREE_NUMERIC.scale ? operand : undefined;
    if (digits.whole <= room.whole && digits.scale <= room.scale) return undefined;
    const converted = `TRY_CAST($1 AS ${type})`;
    return checked(expr, 'CAST($1 AS VARCHAR)', converted, digits.scale > room.scale ? `${converted} = $1` : 'true');
  }
  if (!isDecimal(type))
    return isApproximation(operand)
      ? { ...expr, operand: await floatToDecimal(operand, from, FREE_DECIMAL) }
      : undefined;
  if (isFloat(from) && !column) return floatToDecimal(operand, from, type);
  if (!isFloat(from) && (from !== 'VARCHAR' || (!column && mayRound(expr)))) return undefined;
  const numeral = isFloat(from) ? floatText(from) : '$1';
  return checked(expr, numeral, `TRY_CAST(${numeral} AS ${type})`, `NOT ${hasDecimalsPast(numeral, room.scale)}`);
}
