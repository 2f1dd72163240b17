/**
 * Variances, covariances and regressions. DuckDB raises an error for an infinity or NaN, or ignores it in a single row.
 * So the aggregate gets zero in its place, and `max(x - x)` is added to the result: NaN if any x is not finite, else 0.
 */

import { present } from '../../../parser/error.ts';
import { decimalType, digitsOf, isFloat } from '../../../parser/syntax/types.ts';
import { call, cast, form, NULL, number, operator } from '../../../parser/tree/build.ts';
import type { Call, Expr } from '../../../parser/tree/query.ts';
import { mapInTurn } from '../../../parser/tree/walk.ts';
import type { TypeOf } from '../../expressions/scope.ts';
import { type Rule, type Rules, sql, unchanged, unless } from '../../expressions/template.ts';
import { type Decimal, decimalOf, exprOf, product, quotient, sum } from '../values/decimals.ts';
import { isVolatile } from '../values/volatile-operands.ts';

const [MAX_WHOLE_DIGITS, MAX_DIGITS, MAX_SCALE, COUNT_DIGITS] = [10, 12, 9, 12];

function finite(value: Expr): Expr {
  const isKept = operator('=', operator('-', value, value), number(0));
  return form('CASE', isKept, value, operator('NOT', isKept), number(0), NULL);
}

/** The aggregate `name` of a call's arguments. It is NaN if, in a row that counts, one of `used` is not finite. */
async function moment(name: string, expr: Call, used: readonly number[], typeOf: TypeOf): Promise<Expr> {
  const areFloats = await mapInTurn(expr.args, async (arg) => isFloat(await typeOf(arg)));
  const args = expr.args.map((arg, i) => (areFloats[i] && !expr.distinct ? finite(arg) : arg));
  if (!used.some((i) => areFloats[i])) return { ...expr, name, args };
  const zero = expr.args
    .map((arg, i) =>
      used.includes(i) && areFloats[i] ? operator('-', arg, arg) : form('CASE', form('IS NULL', arg), NULL, number(0)),
    )
    .reduce((a, b) => operator('+', a, b));
  const poison: Call = { ...call('max', zero), filter: expr.filter, over: expr.over };
  return operator('+', { ...expr, name, args }, poison);
}

function direct(count: number, used: readonly number[]): Rule {
  return (expr, typeOf) =>
    expr.args.length === count && !expr.exportState ? moment(expr.name, expr, used, typeOf) : undefined;
}

/**
 * The variance of integers and of short decimals, from sums: (n Σx² - (Σx)²) / (n (n - 1)), or over n² for a population.
 * Undefined for longer numbers, whose squares would not fit.
 */
async function exactVariance(expr: Call, typeOf: TypeOf): Promise<Expr | undefined> {
  const [argument, other] = expr.args;
  const value = argument && !other && !expr.distinct && !expr.exportState && (await decimalOf(argument, typeOf));
  if (!value || value.whole > MAX_WHOLE_DIGITS || value.whole + value.scale > MAX_DIGITS || value.scale > MAX_SCALE)
    return undefined;
  if (await isVolatile(argument)) return undefined;
  const total = async (name: string, { expr: summand, scale }: Decimal, whole: number): Promise<Decimal> =>
    present(await decimalOf(cast({ ...expr, name, args: [summand] }, decimalType({ whole, scale })), typeOf));
  const count = await total('count', { ...value, scale: 0 }, COUNT_DIGITS);
  const plain = await total('sum', value, value.whole + COUNT_DIGITS);
  const squares = await total('sum', await product(value, value), 2 * value.whole + COUNT_DIGITS);
  const scatter = sum('-', await product(count, squares), await product(plain, plain));
  const degrees = expr.name === 'var_pop' ? count : sum('-', count, present(await decimalOf(number(1), typeOf)));
  const divisor = await product(count, degrees);
  return exprOf(await quotient(scatter, { ...divisor, expr: call('nullif', divisor.expr, number(0)) }));
}

const TOO_CLOSE = unless(
  '$2 < $3 AND (CAST($3 AS DOUBLE) - CAST($2 AS DOUBLE)) * 1e10 < abs(CAST($3 AS DOUBLE))',
  'feature_not_supported',
  "'cannot compute the spread of values that agree in their first 10 digits: subtract a constant from them first'",
  '$1',
);

/** Computes a variance or deviation in doubles. It fails if exact inputs differ only in digits that doubles lose. */
const spread: Rule = async (expr, typeOf) => {
  const result = await direct(1, [0])(expr, typeOf);
  const digits = result && digitsOf(await typeOf(present(expr.args[0])));
  if (!result || !digits || digits.whole + digits.scale <= MAX_DIGITS) return result;
  return sql(TOO_CLOSE, result, ...['min', 'max'].map((name): Call => ({ ...expr, name, distinct: false })));
};

const variance: Rule = async (expr, typeOf) => (await exactVariance(expr, typeOf)) ?? spread(expr, typeOf);

/** In `template`, $1 to $5 are Sxx, Syy, Sxy and the means of x and y. DuckDB's own would give NaN in place of NULL. */
function regression(template: string): Rule {
  return async (expr, typeOf) =>
    expr.args.length === 2 && !expr.exportState
      ? sql(
          `CASE WHEN $1 <> 0 THEN ${template} END`,
          await moment('regr_sxx', expr, [1], typeOf),
          await moment('regr_syy', expr, [0], typeOf),
          await moment('regr_sxy', expr, [0, 1], typeOf),
          { ...expr, name: 'regr_avgx' },
          { ...expr, name: 'regr_avgy' },
        )
      : undefined;
}

export const STATISTIC_RULES: Rules = {
  ...unchanged('regr_avgx regr_avgy'),
  stddev: spread,
  stddev_pop: spread,
  stddev_samp: spread,
  variance,
  var_pop: variance,
  var_samp: variance,
  covar_pop: direct(2, [0, 1]),
  covar_samp: direct(2, [0, 1]),
  regr_sxy: direct(2, [0, 1]),
  regr_syy: direct(2, [0]),
  regr_sxx: direct(2, [1]),
  regr_count: (expr) => cast(expr, 'BIGINT'),
  corr: regression('CASE WHEN $2 <> 0 THEN $3 / sqrt($1 * $2) END'),
  regr_slope: regression('$3 / $1'),
  regr_intercept: regression('$5 - $4 * $3 / $1'),
  regr_r2: regression('CASE WHEN $2 = 0 THEN 1 ELSE $3 * $3 / ($1 * $2) END'),
};
