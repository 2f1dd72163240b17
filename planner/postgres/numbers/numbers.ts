/** Arithmetic functions. */

import { present } from '../../../parser/error.ts';
import {
  decimalType,
  digitsOf,
  isDecimal,
  isExact,
  isInteger,
  PLAIN_DECIMAL,
  PLAIN_NUMERIC,
  wideDecimal,
} from '../../../parser/syntax/types.ts';
import { cast, form, number, operator } from '../../../parser/tree/build.ts';
import type { Call, Expr } from '../../../parser/tree/query.ts';
import { mapInTurn } from '../../../parser/tree/walk.ts';
import { asNumber, numeralOf } from '../../expressions/numerals.ts';
import type { TypeOf } from '../../expressions/scope.ts';
import { byCount, given, type Rule, type Rules, sql, unchanged, unless } from '../../expressions/template.ts';
import { castMeaning } from '../casts/casts.ts';
import {
  approximation,
  approximationAsDecimal,
  convertedValue,
  isApproximation,
  withinRange,
} from '../casts/number-casts.ts';
import {
  type Decimal,
  decimalOf,
  decimalsOf,
  exprOf,
  product,
  quotient,
  rounded,
  roundedByRow,
  sum,
  wholeQuotient,
  withDecimals,
} from '../values/decimals.ts';
import { intervalSum } from '../values/intervals.ts';
import { isVolatile } from '../values/volatile-operands.ts';
import { numberArithmetic } from './arithmetic.ts';
import { bucketAmong } from './thresholds.ts';

/** An approximation is rounded as a decimal to at most this many places, as it has only 15 digits. */
const MAX_APPROXIMATE_PLACES = 12;
/** Up to this many whole digits, ten million values add up to a sum that can be divided natively. */
const MAX_SUMMAND_DIGITS = 13;
/**
 * Rounds a double to a number of places. Postgres has no such function, so the value may have been a numeric there. A
 * value that is within its last bits of a tie is therefore rounded as a tie.
 */
const NEAR_HALF = 'round(CASE WHEN abs($1) * power(10, $2) < 1e12 THEN $1 * (1 + 1e-15) ELSE $1 END, $2)';
const ROOTS_AND_LOGARITHMS = new Set(['sqrt', 'exp', 'ln', 'log', 'log10']);
const SPREADS = new Set(['stddev', 'stddev_pop', 'stddev_samp', 'variance', 'var_pop', 'var_samp']);

/** Marks `result`, the rewritten call, as an approximation if it is a double where Postgres computes a numeric. */
export async function markedIfApproximate({ name, args }: Call, result: Expr, typeOf: TypeOf): Promise<Expr> {
  if (!ROOTS_AND_LOGARITHMS.has(name) && !SPREADS.has(name)) return result;
  const types = await mapInTurn(args, async (arg) => (isApproximation(arg) ? PLAIN_DECIMAL : await typeOf(arg)));
  const isNumeric = types.every(isExact) && (SPREADS.has(name) || args.length > 1 || types.some(isDecimal));
  return isNumeric && !(result.kind === 'cast' && isDecimal(result.type)) ? approximation(result) : result;
}

/** Postgres has round, trunc, floor and ceil only for fractional types, so their results never divide as integers. */
const rounding: Rule = async (expr, typeOf) => {
  const [written, digits] = expr.args.map(asNumber);
  if (!written || expr.args.length > (expr.name === 'round' || expr.name === 'trunc' ? 2 : 1)) return undefined;
  const constant = digits && numeralOf(digits);
  const places = !digits ? 0 : constant?.scale === 0 ? Number(constant.units) : undefined;
  const isRound = expr.name === 'round' && places !== undefined && places >= 0 && places <= PLAIN_NUMERIC.scale;
  const isFew = (places ?? 0) <= MAX_APPROXIMATE_PLACES;
  const original = isApproximation(written) && isFew ? written : convertedValue(written);
  if (isRound && original)
    return castMeaning({ kind: 'cast', operand: original, type: wideDecimal(places), rounds: 'all' }, typeOf);
  const operand = original === written ? await approximationAsDecimal(written, PLAIN_DECIMAL) : written;
  const type = (await typeOf(operand)) ?? '';
  if (isInteger(type) && !digits) return cast(operand, 'DOUBLE');
  const value = await decimalOf(operand, typeOf);
  if (!value && (type !== 'DOUBLE' || !isRound || !isFew)) return undefined;
  if (!value) return digits ? sql(NEAR_HALF, operand, number(Number(places))) : sql('round_even($1, 0)', operand);
  if (!digits && expr.name !== 'round') return { ...expr, args: [value.expr] };
  return places === undefined ? roundedByRow(expr.name, value, present(digits)) : rounded(expr.name, value, places);
};

function asOperator(name: string): Rule {
  return ({ args, at }, typeOf) =>
    args.length === 2
      ? numberArithmetic({ kind: 'operator', operator: name, args: args.map(asNumber), at }, typeOf)
      : undefined;
}

/** As a sum over a count, an average comes out the same to the last digit whether or not it is kept incrementally. */
const average: Rule = async (expr, typeOf) => {
  const [value] = expr.args;
  const from = value && !expr.exportState ? await typeOf(value) : undefined;
  if (from === 'INTERVAL') return operator('/', await intervalSum(expr), cast({ ...expr, name: 'count' }, 'DOUBLE'));
  const digits = digitsOf(from);
  if (!value || !digits) return undefined;
  if (await isVolatile(value))
    return {
      ...expr,
      name: 'decimal_average',
      args: [cast(value, wideDecimal(Math.max(digits.scale, PLAIN_NUMERIC.scale)))],
    };
  const type =
    digits.whole <= MAX_SUMMAND_DIGITS
      ? decimalType({ ...digits, whole: PLAIN_NUMERIC.whole })
      : wideDecimal(digits.scale);
  const parts = [cast({ ...expr, name: 'sum' }, type), cast({ ...expr, name: 'count' }, 'BIGINT')];
  const [total, count] = present(await decimalsOf(parts, typeOf));
  return exprOf(await quotient(present(total), present(count)));
};

const FLOAT_FAULT = 'isnan(CAST($1 AS DOUBLE)) OR NOT isfinite(CAST($2 AS DOUBLE)) OR NOT isfinite(CAST($3 AS DOUBLE))';

function bucket(inside: string, fault = 'false'): string {
  const message = "'width_bucket takes a number, two different finite bounds and a count above zero'";
  const place = `CASE WHEN $1 IS NULL OR $2 IS NULL OR $3 IS NULL OR $4 IS NULL THEN NULL WHEN $2 < $3 AND $1 < $2 OR $2 > $3 AND $1 > $2 THEN 0
    WHEN $2 < $3 AND $1 >= $3 OR $2 > $3 AND $1 <= $3 THEN $4 + 1 ELSE ${inside} + 1 END`;
  return `CAST(${unless(`$4 <= 0 OR $2 = $3 OR ${fault}`, 'invalid_argument_for_width_bucket_function', message, place)} AS INTEGER)`;
}

const widthBucket: Rule = async ({ args }, typeOf) => {
  if (args.length === 2) return bucketAmong(present(args[0]), present(args[1]), typeOf);
  if (args.length !== 4) return undefined;
  const exact = await decimalsOf(args, typeOf);
  if (!exact)
    return sql(bucket('floor($4 * ((CAST($1 AS DOUBLE) - $2) / (CAST($3 AS DOUBLE) - $2)))', FLOAT_FAULT), ...args);
  return withDecimals(exact as [Decimal, Decimal, Decimal, Decimal], async (all) => {
    const [value, low, high, count] = all;
    const inside = await wholeQuotient(await product(sum('-', value, low), count), sum('-', high, low));
    return sql(bucket('$5'), ...all.map(({ expr }) => expr), inside);
  });
};

export const integerResult: Rule = (expr) => cast(expr, 'INTEGER');

const likeArguments: Rule = async (expr, typeOf) =>
  (await typeOf(operator('+', ...expr.args))) === 'INTEGER' ? cast(expr, 'INTEGER') : undefined;

/** Template text for `value`, if `argument` has a logarithm. DuckDB would give NaN or an infinity. */
function ifPositive(argument: string, value: string): string {
  const message = `'cannot take logarithm of ' || CASE WHEN ${argument} = 0 THEN 'zero' ELSE 'a negative number' END`;
  return unless(`${argument} <= 0`, 'invalid_argument_for_logarithm', message, value);
}

/** A quotient of two logarithms can miss a whole number by its last bit, as log(10, 1000) does. */
const TO_BASE = given(
  'ratio',
  'ln($2) // ln($1)',
  'CASE WHEN abs(ratio - round(ratio)) < 0.000000000000001 * abs(ratio) THEN round(ratio) ELSE ratio END',
);

function nullCount(test: 'IS NULL' | 'IS NOT NULL'): Rule {
  return ({ args }) =>
    args.map((arg) => cast(form(test, arg), 'INTEGER')).reduce((a, b) => operator('+', a, b), number(0));
}

export const NUMBER_RULES: Rules = {
  ...unchanged('abs acos acosh asin asinh atan atan2 atanh cbrt cos cosh cot degrees'),
  ...unchanged('pi radians random sin sinh tan tanh'),
  exp: async (expr, typeOf) => (expr.args[0] && isDecimal(await typeOf(expr.args[0])) ? withinRange(expr) : undefined),
  round: rounding,
  trunc: rounding,
  floor: rounding,
  ceil: rounding,
  ceiling: rounding,
  mod: asOperator('%'),
  pow: asOperator('^'),
  power: asOperator('^'),
  avg: average,
  mean: average,
  factorial: (expr) => cast(expr, wideDecimal(0)),
  sign: async (expr, typeOf) => {
    const type = expr.args[0] && (await typeOf(expr.args[0]));
    return cast(expr, isDecimal(type) ? 'DECIMAL(18,0)' : 'DOUBLE');
  },
  div: async ({ args }, typeOf) => {
    const [a, b, more] = (await decimalsOf(args, typeOf)) ?? [];
    return a && b && !more ? wholeQuotient(a, b) : undefined;
  },
  gcd: likeArguments,
  lcm: likeArguments,
  trim_scale: async ({ args }, typeOf) => {
    const [value, more] = (await decimalsOf(args, typeOf)) ?? [];
    return value && !more ? exprOf({ ...value, isPlain: true }) : undefined;
  },
  width_bucket: widthBucket,
  sqrt: byCount({
    1: unless(
      '$1 < 0',
      'invalid_argument_for_power_function',
      "'cannot take square root of a negative number'",
      'sqrt($1)',
    ),
  }),
  ln: byCount({ 1: ifPositive('$1', 'ln($1)') }),
  log: byCount({ 1: ifPositive('$1', 'log($1)'), 2: ifPositive('$1', ifPositive('$2', TO_BASE)) }),
  log10: byCount({ 1: ifPositive('$1', 'log10($1)') }),
  num_nulls: nullCount('IS NULL'),
  num_nonnulls: nullCount('IS NOT NULL'),
};
