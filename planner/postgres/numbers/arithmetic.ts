/** The operators + - * / % and ^ on numbers, with the result types that Postgres gives them. */

import { SqlError } from '../../../parser/error.ts';
import { isDecimal, isExact, isFloat, isInteger, MAX_PRECISION, PLAIN_DECIMAL } from '../../../parser/syntax/types.ts';
import { call, cast, form, operator } from '../../../parser/tree/build.ts';
import type { Expr, OperatorExpr, Select } from '../../../parser/tree/query.ts';
import { mapInTurn } from '../../../parser/tree/walk.ts';
import { asNumber, isOutsized, numeralOf, trimmed } from '../../expressions/numerals.ts';
import type { TypeOf } from '../../expressions/scope.ts';
import { isUntyped, numberOf, sql, unless } from '../../expressions/template.ts';
import { approximation, approximationAsDecimal, isApproximation, withinRange } from '../casts/number-casts.ts';
import {
  type Decimal,
  decimalOf,
  exprOf,
  product,
  quotient,
  remainder,
  sum,
  wholePower,
  withDecimals,
} from '../values/decimals.ts';

const NUMERIC_CALLS = /^(mod|pow|power|trim_scale|round|trunc|to_number)$/;
const COMPLEX = "'a negative number raised to a non-integer power yields a complex result'";
const FLOAT_POWER = unless(
  '$1 = 0 AND $2 < 0 OR $1 < 0 AND $2 <> trunc($2)',
  'invalid_argument_for_power_function',
  `CASE WHEN $1 = 0 THEN 'zero raised to a negative power is undefined'
    ELSE ${COMPLEX} END`,
  'power($1, $2)',
);

function floatPower(args: readonly Expr[]): Promise<Expr> {
  return sql(FLOAT_POWER, ...args.map((arg) => cast(arg, 'DOUBLE')));
}

/** A power whose exponent is not a whole number, although it may round to one as a double. */
async function fractionalPower(base: Expr, exponent: Expr): Promise<Expr> {
  return floatPower([
    await sql(unless('$1 < 0', 'invalid_argument_for_power_function', COMPLEX, '$1'), base),
    exponent,
  ]);
}

/** A whole power is exact. Any other is as close as a double can come. */
async function decimalPower(base: Decimal, exponent: Decimal): Promise<Expr> {
  const scale = exponent.constant ? trimmed(exponent.constant).scale : exponent.scale;
  if (scale === 0) return wholePower(base, cast(exponent.expr, 'BIGINT'));
  if (exponent.constant) return approximation(await withinRange(await fractionalPower(base.expr, exponent.expr)));
  const either = await withDecimals([base, exponent] as const, async ([a, { expr: b }]) =>
    form(
      'CASE',
      operator('=', b, call('trunc', b)),
      await wholePower(a, cast(b, 'BIGINT')),
      await approximationAsDecimal(await fractionalPower(a.expr, b), PLAIN_DECIMAL),
    ),
  );
  return cast(either, PLAIN_DECIMAL);
}

/** DuckDB narrows a constant to the smallint beside it, and so overflows where Postgres counts in integers. */
function besideSmallint(arg: Expr): Expr {
  return arg.kind === 'literal' && Math.abs(numberOf(arg) ?? Infinity) < 2 ** 15 ? cast(arg, 'INTEGER') : arg;
}

async function decimalArithmetic(name: string, a: Decimal, b: Decimal): Promise<Expr | undefined> {
  if (name === '^') return decimalPower(a, b);
  if (name === '*') return exprOf(await product(a, b));
  if (name === '/') return exprOf(await quotient(a, b));
  if (name === '%') return exprOf(remainder(a, b));
  // Only a plain `numeric` operand needs this rewrite. Decimals with declared scales are added as they are.
  return (name === '+' || name === '-') && (a.isPlain || b.isPlain) ? exprOf(sum(name, a, b)) : undefined;
}

/** Rewrites an arithmetic operator. Undefined unless both operands are numbers. */
export async function numberArithmetic(expr: OperatorExpr, typeOf: TypeOf): Promise<Expr | undefined> {
  const { operator: name, args, at } = expr;
  const found = await mapInTurn(args, async (arg) => (isUntyped(arg) ? 'INTEGER' : await typeOf(arg)));
  const types = found.map((type) => type ?? '');
  if (args.some(isOutsized) && args.every((arg, i) => isExact(types[i]) || numeralOf(arg)))
    throw new SqlError('numeric_value_out_of_range', `a constant has more than ${MAX_PRECISION} digits`, {
      at,
      hint: 'Cast it to double precision for an approximate result.',
    });
  if (!types.every((type) => isExact(type) || isFloat(type))) return undefined;
  // DuckDB's // truncates integers, divides floats as / does, and fails on zero.
  const native = (operands: readonly Expr[]): Expr => ({
    ...expr,
    operator: name === '/' ? '//' : name,
    args: operands,
  });
  if (types.some(isFloat) || !types.some(isDecimal)) {
    if (args.some(isApproximation) && args.every((arg, i) => isApproximation(arg) || isExact(types[i])))
      return approximation(name === '^' ? await floatPower(args) : native(args));
    if (name === '^') return floatPower(args);
    // DuckDB would compute in single precision.
    if (types.includes('FLOAT') && types.some(isExact)) return native(args.map((arg) => cast(arg, 'DOUBLE')));
    return native(types.includes('SMALLINT') ? args.map(besideSmallint) : args);
  }
  const [a, b] = await mapInTurn(args, (arg) => decimalOf(isUntyped(arg) ? cast(arg, 'INTEGER') : arg, typeOf));
  return (a && b && (await decimalArithmetic(name, a, b))) ?? expr;
}

/** Whether a key of a query's GROUP BY, written out or named by its place or alias, may give a number through a cast. */
export function hasComputedKey({ groupBy, items }: Select): boolean {
  const itemOf = (key: Expr): Expr | undefined =>
    items.find(({ alias }, i) => (key.kind === 'column' ? alias === key.path.join('.') : numberOf(key) === i + 1))
      ?.expr;
  const keys =
    groupBy === 'all' ? items.map(({ expr }) => expr) : (groupBy?.keys.map((key) => itemOf(key) ?? key) ?? []);
  return keys.some((key) =>
    key.kind === 'cast'
      ? key.type === PLAIN_DECIMAL
      : key.kind === 'operator' || (key.kind === 'call' && NUMERIC_CALLS.test(key.name)),
  );
}

/** Keeps the type of a negated integer cast. DuckDB would widen a constant whose negation overflows. */
export function negation(expr: OperatorExpr): Expr {
  const args = expr.args.map(asNumber);
  const [operand] = args;
  return operand?.kind === 'cast' && isInteger(operand.type)
    ? cast({ ...expr, args }, operand.type)
    : { ...expr, args };
}
