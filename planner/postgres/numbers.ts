/** Arithmetic functions. */
import { cast, form, number, operator } from '../../parser/build.ts';
import { present } from '../../parser/error.ts';
import type { Expr } from '../../parser/query.ts';
import { FREE_DECIMAL, isExact, isInteger } from '../../parser/types.ts';
import { contains } from '../../parser/walk.ts';
import type { TypeOf } from '../scope.ts';
import { byCount, isList, numberOf, type Rule, type Rules, sql, unchanged, unless } from './template.ts';

/** Digits beyond those asked for, by which a quotient's binary error is rounded away first. */
const GUARD_DIGITS = 8;
const MAX_EXACT_SCALE = 10;
const BUCKET = `CASE WHEN $2 < $3 AND $1 < $2 OR $2 > $3 AND $1 > $2 THEN 0
  WHEN $2 < $3 AND $1 >= $3 OR $2 > $3 AND $1 <= $3 THEN $4 + 1 ELSE floor($4 * (CAST($1 AS DOUBLE) - $2) / ($3 - $2)) + 1 END`;

function divides(expr: Expr): boolean {
  return expr.kind === 'operator'
    ? expr.operator === '//' || expr.operator === '/'
    : expr.kind === 'call' && expr.name === 'avg';
}

/** Whether Postgres would have computed this as a numeric. */
async function isNumeric(expr: Expr, typeOf: TypeOf): Promise<boolean> {
  if (!contains(expr, divides)) return isExact(await typeOf(expr));
  if (expr.kind === 'call' && expr.name === 'avg' && expr.args[0]) return isNumeric(expr.args[0], typeOf);
  // Only an average of exact numbers, and an interval, are divided with this operator.
  if (expr.kind === 'operator' && expr.operator === '/')
    return expr.args[0]?.kind === 'cast' && expr.args[0].type === 'DOUBLE';
  const isArithmetic = expr.kind === 'operator' && ['+', '-', '*', '//'].includes(expr.operator);
  if (!isArithmetic && !(expr.kind === 'form' && expr.form === 'COALESCE')) return isExact(await typeOf(expr));
  for (const arg of expr.args) if (!(await isNumeric(arg, typeOf))) return false;
  return true;
}

/**
 * A quotient of decimals is a double here. Where it is about to be rounded to `scale`, this makes it a decimal again,
 * so that 2.01 / 2 rounds to 1.01. Undefined for anything else.
 */
export async function exactQuotient(expr: Expr, scale: number, typeOf: TypeOf): Promise<Expr | undefined> {
  if (scale < 0 || scale > MAX_EXACT_SCALE || !contains(expr, divides)) return undefined;
  if ((await typeOf(expr)) !== 'DOUBLE' || !(await isNumeric(expr, typeOf))) return undefined;
  return cast(expr, `DECIMAL(38,${Math.min(scale + GUARD_DIGITS, MAX_EXACT_SCALE + 2)})`);
}

/** Postgres has these for fractions only, so what they give never divides as an integer does. */
const rounding: Rule = async (expr, typeOf) => {
  const [value, digits] = expr.args;
  if (!value) return undefined;
  const scale = digits ? numberOf(digits) : 0;
  const quotient = scale === undefined ? undefined : await exactQuotient(value, scale, typeOf);
  if (quotient) return { ...expr, args: expr.args.with(0, quotient) };
  const type = (await typeOf(value)) ?? '';
  if (type === 'DOUBLE' && expr.name === 'round' && !digits) return sql('round_even($1, 0)', value);
  if (!isInteger(type) && !type.startsWith('DECIMAL')) return undefined;
  if (!digits) return isInteger(type) ? cast(expr, 'DOUBLE') : undefined;
  const shown = Math.max(scale ?? 0, 0);
  return (scale !== undefined || isInteger(type)) && shown < 20 ? cast(expr, `DECIMAL(38,${shown})`) : undefined;
};

export const integerResult: Rule = (expr) => cast(expr, 'INTEGER');

const likeArguments: Rule = async (expr, typeOf) =>
  (await typeOf(operator('+', ...expr.args))) === 'INTEGER' ? cast(expr, 'INTEGER') : undefined;

/** DuckDB would give NaN or an infinity. */
function logarithm(name: string): Rule {
  const message = "'cannot take logarithm of ' || CASE WHEN $1 = 0 THEN 'zero' ELSE 'a negative number' END";
  return byCount({ 1: unless('$1 <= 0', 'invalid_argument_for_logarithm', message, `${name}($1)`) });
}

function inDegrees(name: string): Rule {
  return byCount({ 1: `round(${name}(radians($1)), 15)` });
}

function nullCount(test: 'IS NULL' | 'IS NOT NULL'): Rule {
  return ({ args }) =>
    args.map((arg) => cast(form(test, arg), 'INTEGER')).reduce((a, b) => operator('+', a, b), number(0));
}

export const NUMBER_RULES: Rules = {
  ...unchanged('abs acos acosh asin asinh atan atan2 atanh cbrt ceil ceiling cos cosh cot degrees exp factorial'),
  ...unchanged('floor mod pi pow power radians random sin sinh tan tanh'),
  round: rounding,
  trunc: rounding,
  sign: async (expr, typeOf) => {
    const type = expr.args[0] && (await typeOf(expr.args[0]));
    return cast(expr, type?.startsWith('DECIMAL') ? 'DECIMAL(18,0)' : 'DOUBLE');
  },
  div: byCount({ 2: 'CAST(($1 - $1 % $2) // $2 AS DECIMAL(38,0))' }),
  gcd: likeArguments,
  lcm: likeArguments,
  trim_scale: byCount({ 1: `CAST($1 AS ${FREE_DECIMAL})` }),
  width_bucket: async ({ args }, typeOf) => {
    if (args.length === 2 && isList(await typeOf(present(args[1]))))
      return sql(
        'CASE WHEN $1 IS NOT NULL THEN CAST(len(list_filter($2, lambda bound: bound <= $1)) AS INTEGER) END',
        ...args,
      );
    const message = "'width_bucket takes two different bounds and a count above zero'";
    const checked = unless('$4 <= 0 OR $2 = $3', 'invalid_argument_for_width_bucket_function', message, BUCKET);
    return args.length === 4 ? sql(`CAST(${checked} AS INTEGER)`, ...args) : undefined;
  },
  sqrt: byCount({
    1: unless(
      '$1 < 0',
      'invalid_argument_for_power_function',
      "'cannot take square root of a negative number'",
      'sqrt($1)',
    ),
  }),
  ln: logarithm('ln'),
  log: logarithm('log'),
  log10: logarithm('log10'),
  sind: inDegrees('sin'),
  cosd: inDegrees('cos'),
  tand: inDegrees('tan'),
  num_nulls: nullCount('IS NULL'),
  num_nonnulls: nullCount('IS NOT NULL'),
};
