/** Decimal constants, read exactly. DuckDB reads one with an exponent, or with over 38 digits, as a double. */

import { SqlError } from '../../parser/error.ts';
import {
  type Digits,
  decimalType,
  digitsOf,
  isDecimal,
  MAX_PRECISION,
  NARROW_PRECISION,
  PLAIN_DECIMAL,
  PLAIN_NUMERIC,
} from '../../parser/syntax/types.ts';
import { cast, text } from '../../parser/tree/build.ts';
import type { Expr } from '../../parser/tree/query.ts';

/** The number `units` × 10^-`scale`. The scale is never negative. */
export interface Numeral {
  readonly units: bigint;
  readonly scale: number;
}

const NUMERAL = /^\s*([+-]?)(?=\.?\d)(\d*)(?:\.(\d*))?(?:e([+-]?\d+))?\s*$/i;
/** Bounds both a numeral's length and its exponent. */
const MAX_LENGTH = 1000;
/** This many significant digits identify any double. */
export const DOUBLE_DIGITS = 17;

function overflow(): SqlError {
  return new SqlError('numeric_value_out_of_range', 'value overflows numeric format', {
    hint: `A numeric has at most ${MAX_PRECISION} digits. Use double precision for an approximate value.`,
  });
}

export function readNumeral(written: string): Numeral | undefined {
  const [, sign, whole, fraction = '', exponent = '0'] = NUMERAL.exec(written.replace(/(?<=\d)_(?=\d)/g, '')) ?? [];
  if (whole === undefined) return undefined;
  if (whole.length + fraction.length > MAX_LENGTH || Math.abs(Number(exponent)) > MAX_LENGTH) throw overflow();
  const scale = fraction.length - Number(exponent);
  const units = BigInt(sign + whole + fraction);
  return scale < 0 ? { units: units * 10n ** BigInt(-scale), scale: 0 } : { units, scale };
}

function magnitude({ units }: Numeral): bigint {
  return units < 0n ? -units : units;
}

export function printNumeral(numeral: Numeral): string {
  const { units, scale } = numeral;
  const digits = String(magnitude(numeral)).padStart(scale + 1, '0');
  return (units < 0n ? '-' : '') + (scale > 0 ? `${digits.slice(0, -scale)}.${digits.slice(-scale)}` : digits);
}

export function digitsIn(numeral: Numeral): Digits {
  const length = numeral.units === 0n ? 0 : String(magnitude(numeral)).length;
  return { whole: Math.max(0, length - numeral.scale), scale: numeral.scale };
}

export function fits(numeral: Numeral, room: Digits): boolean {
  const { whole, scale } = digitsIn(trimmed(numeral));
  return whole <= room.whole && scale <= room.scale;
}

/** Drops the zeros at the end of the decimals. */
export function trimmed({ units, scale }: Numeral): Numeral {
  const zeros = units === 0n ? scale : Math.min(scale, String(units).length - String(units).replace(/0+$/, '').length);
  return { units: units / 10n ** BigInt(zeros), scale: scale - zeros };
}

/** Rounds half away from zero, or adds zeros. */
export function rescaled(numeral: Numeral, scale: number): Numeral {
  if (scale >= numeral.scale) return { units: numeral.units * 10n ** BigInt(scale - numeral.scale), scale };
  const unit = 10n ** BigInt(numeral.scale - scale);
  const units = (magnitude(numeral) + unit / 2n) / unit;
  return { units: numeral.units < 0n ? -units : units, scale };
}

/** The exact reciprocal, as of 100 or 2.5. Undefined if it needs more decimals than plain `numeric` has. */
export function reciprocal({ units, scale }: Numeral): Numeral | undefined {
  const one = 10n ** BigInt(scale + PLAIN_NUMERIC.scale);
  return units !== 0n && one % units === 0n ? trimmed({ units: one / units, scale: PLAIN_NUMERIC.scale }) : undefined;
}

/** The constant in the narrowest type that has all of its digits. Undefined if no type has. */
export function decimalConstant(written: Numeral): Expr | undefined {
  const room = MAX_PRECISION - digitsIn(written).whole;
  if (trimmed(written).scale > room) return undefined;
  const numeral = written.scale > room ? trimmed(written) : written;
  return cast(text(printNumeral(numeral)), decimalType(digitsIn(numeral)));
}

/** The value of a bound expression that is an exact constant, at the scale of its type. */
export function numeralOf(expr: Expr): Numeral | undefined {
  if (expr.kind === 'literal') return expr.type === 'number' ? readNumeral(expr.text) : undefined;
  if (expr.kind === 'operator' && expr.operator === '-' && expr.args.length === 1) {
    const inner = expr.args[0] && numeralOf(expr.args[0]);
    return inner && { ...inner, units: -inner.units };
  }
  const room = expr.kind === 'cast' ? digitsOf(expr.type) : undefined;
  if (expr.kind !== 'cast' || !room) return undefined;
  const { operand } = expr;
  const isText = operand.kind === 'literal' && operand.type === 'string';
  const inner = isText ? readNumeral(operand.text) : numeralOf(operand);
  if (!inner || !fits(inner, room)) return undefined;
  return expr.type === PLAIN_DECIMAL || !isDecimal(expr.type) ? trimmed(inner) : rescaled(inner, room.scale);
}

/** Whether this is a constant that no decimal type has the digits for, such as 1e300. */
export function isOutsized(expr: Expr): boolean {
  const numeral = numeralOf(expr);
  return numeral !== undefined && decimalConstant(numeral) === undefined;
}

/** A number as it is written in a statement, with the type that Postgres gives it. */
export function numberLiteral(literal: Extract<Expr, { kind: 'literal' }>): Expr {
  const isUsual = literal.text.length <= NARROW_PRECISION && !/e/i.test(literal.text);
  const numeral = isUsual ? undefined : readNumeral(literal.text);
  const isWhole = /^-?[\d_]+$/.test(literal.text);
  if (!numeral || (isWhole && BigInt.asIntN(64, numeral.units) === numeral.units)) return literal;
  const exact = decimalConstant(numeral);
  if (exact) return exact;
  // DuckDB has a type for a whole number of any length.
  if (isWhole || String(magnitude(numeral)).replace(/0+$/, '').length <= DOUBLE_DIGITS) return literal;
  const scale = MAX_PRECISION - digitsIn(numeral).whole;
  const rounded = scale < PLAIN_NUMERIC.scale ? undefined : rescaled(numeral, scale);
  const constant = rounded && rounded.units !== 0n && decimalConstant(rounded);
  if (!constant) throw overflow();
  return constant;
}

/** An untyped parameter arrives as a string, and in arithmetic DuckDB will not guess that it is a number. */
export function asNumber(expr: Expr): Expr {
  if (expr.kind === 'literal' && expr.type === 'string' && /^\d{1,18}$/.test(expr.text))
    return { kind: 'literal', type: 'number', text: expr.text };
  const value = (expr.kind === 'literal' && expr.type === 'string' ? expr.text : '').trim().replace(/^\+/, '');
  return value && readNumeral(value) ? numberLiteral({ kind: 'literal', type: 'number', text: value }) : expr;
}
