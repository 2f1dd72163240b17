/**
 * Arithmetic on decimals. DuckDB's own operators serve wherever the operands' types show that they are exact. A product
 * keeps at most 18 decimals, or as many as a factor's type has, and a quotient keeps 18.
 */

import { present, SqlError } from '../../../parser/error.ts';
import {
  type Digits,
  decimalType,
  digitsOf,
  isDecimal,
  MAX_PRECISION,
  NARROW_PRECISION,
  PLAIN_DECIMAL,
  PLAIN_NUMERIC,
  wideDecimal,
} from '../../../parser/syntax/types.ts';
import { call, cast, number, operator } from '../../../parser/tree/build.ts';
import type { Cast, Expr } from '../../../parser/tree/query.ts';
import { mapInTurn } from '../../../parser/tree/walk.ts';
import {
  asNumber,
  decimalConstant,
  digitsIn,
  type Numeral,
  numeralOf,
  reciprocal,
  rescaled,
  trimmed,
} from '../../expressions/numerals.ts';
import type { TypeOf } from '../../expressions/scope.ts';
import { lambda, sql, unless, variable } from '../../expressions/template.ts';
import {
  asPair,
  type DecimalTerm,
  longDivision,
  pairPower,
  reciprocalPair,
  wideProduct,
  wideRounding,
} from './wide-decimals.ts';

/** An exact number as a decimal with just the digits that it can have. */
export interface Decimal extends Digits {
  readonly expr: Expr;
  readonly constant?: Numeral;
  /** Whether it counts as plain `numeric`, which makes a result plain too. `expr` may have a narrower type. */
  readonly isPlain: boolean;
}

/** Powers up to this are written out as products, where those need no rounding. */
const MAX_WRITTEN_POWER = 8;

function precisionOf({ whole, scale }: Digits): number {
  return whole + scale;
}

function ofConstant(constant: Numeral, isPlain: boolean): Decimal | undefined {
  const expr = decimalConstant(constant);
  const kept = expr && numeralOf(expr);
  return expr && kept && { expr, constant: kept, isPlain, ...digitsIn(kept) };
}

function ofType(expr: Expr, type: string, isPlain: boolean): Decimal {
  return { expr, isPlain, ...present(digitsOf(type)) };
}

/** An exact expression as a Decimal, or undefined. A cast to plain `numeric` gives its operand, often narrower. */
export async function decimalOf(expr: Expr, typeOf: TypeOf): Promise<Decimal | undefined> {
  const isCast = expr.kind === 'cast' && expr.type === PLAIN_DECIMAL;
  const constant = numeralOf(expr);
  if (constant) return ofConstant(constant, isCast);
  const inner =
    isCast && !expr.standsFor && !expr.orNull && !expr.mayBeKey ? await decimalOf(expr.operand, typeOf) : undefined;
  if (inner && inner.scale <= PLAIN_NUMERIC.scale) return { ...inner, isPlain: true };
  const type = await typeOf(expr);
  const digits = digitsOf(type);
  if (!digits) return undefined;
  return { ...digits, expr: isDecimal(type) ? expr : cast(expr, decimalType(digits)), isPlain: type === PLAIN_DECIMAL };
}

/** The arguments as Decimals. Undefined unless all are exact. */
export async function decimalsOf(args: readonly Expr[], typeOf: TypeOf): Promise<Decimal[] | undefined> {
  const found = await mapInTurn(args, (arg) => decimalOf(asNumber(arg), typeOf));
  return found.every((each) => each !== undefined) ? found : undefined;
}

export function exprOf({ expr, isPlain, scale }: Decimal): Expr {
  const isTyped = expr.kind === 'cast' && expr.type === PLAIN_DECIMAL && !expr.isWidening;
  return isPlain && !isTyped && scale <= PLAIN_NUMERIC.scale ? cast(expr, PLAIN_DECIMAL) : expr;
}

/** A cast around a template's value, marked so that another engine can compute it in its own way. */
export async function routine(
  standsFor: Cast['standsFor'],
  type: string,
  template: string,
  ...operands: Expr[]
): Promise<Cast> {
  const names = operands.map((_, i) => `operand${i}`);
  const body = await sql(template, ...names.map(variable));
  return { kind: 'cast', type, standsFor, operand: call('invoke', lambda(names, body), ...operands) };
}

/** The operands that `routine` was given. Undefined for any other expression. */
export function inputsOf(expr: Expr): readonly Expr[] | undefined {
  const isRoutine = expr.kind === 'cast' && expr.standsFor !== undefined && expr.standsFor !== 'approximation';
  return isRoutine && expr.operand.kind === 'call' ? expr.operand.args.slice(1) : undefined;
}

/** Evaluates each value once, however often `body` uses it. */
export async function withDecimals<T extends readonly Decimal[]>(
  values: T,
  body: (values: T) => Promise<Expr>,
): Promise<Expr> {
  const computed = values.filter(({ constant }) => !constant);
  const name = (value: Decimal): string => `decimal${computed.indexOf(value)}`;
  const named = values.map((value) => (value.constant ? value : { ...value, expr: variable(name(value)) }));
  const result = await body(named as readonly Decimal[] as T);
  return computed.length > 0
    ? call('invoke', lambda(computed.map(name), result), ...computed.map(({ expr }) => expr))
    : result;
}

function term({ whole, scale }: Digits, place: number): DecimalTerm {
  return { whole, scale, text: `$${place}` };
}

/** DuckDB keeps a result of 64-bit operands in 64 bits, and overflows. One wider operand prevents that. */
function native(name: string, a: Decimal, b: Decimal, result: Digits): Decimal {
  const type = decimalType(result);
  const isCapped =
    precisionOf(result) > NARROW_PRECISION && [a, b].every((each) => precisionOf(each) <= NARROW_PRECISION);
  const room = (operand: Expr, type: string): Expr => ({ kind: 'cast', operand, type, isWidening: true });
  const widen = (each: Decimal): Expr => room(each.expr, `DECIMAL(${NARROW_PRECISION + 1},${each.scale})`);
  const args = !isCapped ? [a.expr, b.expr] : b.constant ? [a.expr, widen(b)] : [widen(a), b.expr];
  const value = operator(name, ...args);
  return ofType(
    precisionOf(result) > NARROW_PRECISION ? room(value, type) : cast(value, type),
    type,
    a.isPlain || b.isPlain,
  );
}

export function sum(name: '+' | '-', a: Decimal, b: Decimal): Decimal {
  return native(name, a, b, { whole: Math.max(a.whole, b.whole) + 1, scale: Math.max(a.scale, b.scale) });
}

/** Whether this is a constant, such as 6.626e-34, all of whose digits lie past the 18th decimal. */
function roundsToZero({ constant }: Decimal): boolean {
  return constant !== undefined && constant.units !== 0n && rescaled(constant, PLAIN_NUMERIC.scale).units === 0n;
}

function tooSmall(): SqlError {
  return new SqlError(
    'numeric_value_out_of_range',
    'a constant is too small for the decimals that the result would keep',
    {
      hint: 'Cast it to double precision.',
    },
  );
}

export async function product(a: Decimal, b: Decimal): Promise<Decimal> {
  const isPlain = a.isPlain || b.isPlain;
  const folded = a.constant && b.constant && { units: a.constant.units * b.constant.units, scale: a.scale + b.scale };
  const constant = folded && ofConstant(folded, isPlain);
  if (constant) return constant;
  const isTiny = [a, b].some(roundsToZero);
  if (isTiny && a.scale + b.scale > MAX_PRECISION) throw tooSmall();
  const scale = Math.max(
    PLAIN_NUMERIC.scale,
    isTiny ? a.scale + b.scale : 0,
    ...[a, b].map((each) => (each.constant ? 0 : each.scale)),
  );
  const shortened = (each: Decimal): Decimal =>
    (a.scale + b.scale > scale && each.constant && ofConstant(trimmed(each.constant), each.isPlain)) || each;
  const [x, y] = [shortened(a), shortened(b)];
  if (x.scale + y.scale <= scale) return native('*', x, y, { whole: x.whole + y.whole, scale: x.scale + y.scale });
  const kept = x.scale + y.scale > MAX_PRECISION ? PLAIN_NUMERIC.scale : scale;
  const type = wideDecimal(kept);
  return ofType(
    await routine('product', type, wideProduct(term(x, 1), term(y, 2), kept), x.expr, y.expr),
    type,
    isPlain,
  );
}

export async function quotient(a: Decimal, b: Decimal): Promise<Decimal> {
  if (roundsToZero(a)) throw tooSmall();
  const inverse = b.constant && reciprocal(b.constant);
  const factor = inverse && a.scale + inverse.scale <= PLAIN_NUMERIC.scale && ofConstant(inverse, true);
  if (factor) return product(a, factor);
  const divisor = (b.constant && ofConstant(trimmed(b.constant), true)) || b;
  // DuckDB's exact division refuses operands whose types could give more than 38 digits.
  if (a.whole + divisor.scale > PLAIN_NUMERIC.whole) {
    const template = longDivision(term(a, 1), term(divisor, 2));
    return ofType(await routine('quotient', PLAIN_DECIMAL, template, a.expr, divisor.expr), PLAIN_DECIMAL, true);
  }
  const digits = { whole: a.whole + divisor.scale, scale: PLAIN_NUMERIC.scale };
  const expr = cast(call('decimal_division', a.expr, divisor.expr, number(digits.scale)), decimalType(digits));
  return { ...digits, expr, isPlain: true };
}

function commonType(a: Digits, b: Digits): string {
  return decimalType({ whole: Math.max(a.whole, b.whole), scale: Math.max(a.scale, b.scale) });
}

/** DuckDB would take the remainder in doubles if the operands' common type had more than 38 digits. */
export function remainder(a: Decimal, b: Decimal): Decimal {
  const type = commonType(a, b);
  return ofType(cast(operator('%', cast(a.expr, type), cast(b.expr, type)), type), type, a.isPlain || b.isPlain);
}

/** The quotient, cut to a whole number. */
export function wholeQuotient(a: Decimal, b: Decimal): Promise<Expr> {
  const type = commonType(a, b);
  const template = `CAST(decimal_division($1 - $1 % $2, $2, 0) AS ${wideDecimal(0)})`;
  return sql(template, cast(a.expr, type), cast(b.expr, type));
}

/** `name` is round or trunc. The result shows `places` decimals. */
export async function rounded(name: string, value: Decimal, places: number): Promise<Expr> {
  const shown = Math.min(Math.max(places, 0), Math.max(value.scale, MAX_PRECISION - value.whole, PLAIN_NUMERIC.scale));
  const type = wideDecimal(shown);
  const isSlow =
    name === 'round' && value.scale >= PLAIN_NUMERIC.scale && places >= 0 && places <= PLAIN_NUMERIC.scale / 2;
  if (isSlow && !value.constant) return routine('rounding', type, wideRounding(term(value, 1), places), value.expr);
  // Rounding to tens can carry into a digit that the value's own type lacks.
  const operand = places < 0 ? cast(value.expr, wideDecimal(value.scale)) : value.expr;
  return cast(call(name, operand, number(Math.max(-MAX_PRECISION - 1, Math.min(places, MAX_PRECISION)))), type);
}

/** DuckDB rounds a decimal only to a constant number of places. The result keeps the value's scale. */
export function roundedByRow(name: string, value: Decimal, places: Expr): Promise<Expr> {
  const type = wideDecimal(value.scale);
  const unit = `CAST('1e' || -least($2, ${value.scale}) AS ${type})`;
  const carry =
    name === 'round' ? ` + CASE WHEN abs($1 % ${unit}) * 2 >= ${unit} THEN sign($1) * ${unit} ELSE 0 END` : '';
  return sql(
    `CAST(CASE WHEN $2 IS NOT NULL THEN $1 - $1 % ${unit}${carry} END AS ${type})`,
    cast(value.expr, type),
    places,
  );
}

/** `base` to the power of `exponent`, a BIGINT. */
export async function wholePower(base: Decimal, exponent: Expr): Promise<Expr> {
  const count = Number(numeralOf(exponent)?.units ?? NaN);
  if (count >= 2 && count <= MAX_WRITTEN_POWER && (count === 2 || count * base.scale <= PLAIN_NUMERIC.scale)) {
    const written = await withDecimals([base] as const, async ([factor]) => {
      let power = factor;
      for (let i = 1; i < count; i++) power = await product(power, factor);
      return power.expr;
    });
    return cast(written, PLAIN_DECIMAL);
  }
  const value = term(base, 1);
  const inverse = unless(
    '$1 = 0',
    'invalid_argument_for_power_function',
    "'zero raised to a negative power is undefined'",
    longDivision({ text: 'CAST(1 AS DECIMAL(1,0))', whole: 1, scale: 0 }, value),
  );
  const inverted = `invoke(lambda inverse: ${reciprocalPair(asPair(value), 'inverse')}, ${inverse})`;
  const pair = count >= 0 ? asPair(value) : `CASE WHEN $2 < 0 THEN ${inverted} ELSE ${asPair(value)} END`;
  const template = `invoke(lambda pair: ${pairPower('pair', 'abs($2)')}, ${pair})`;
  return routine('power', PLAIN_DECIMAL, template, base.expr, exponent);
}
