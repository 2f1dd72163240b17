/** The products, quotients and casts that DuckDB needs routines for. Trino computes with wider intermediate values. */

import { present } from '../../parser/error.ts';
import {
  decimalType,
  digitsOf,
  isFloat,
  MAX_PRECISION,
  PLAIN_DECIMAL,
  PLAIN_NUMERIC,
  wideDecimal,
} from '../../parser/syntax/types.ts';
import { cast, NULL, operator, text } from '../../parser/tree/build.ts';
import type { Cast, Expr } from '../../parser/tree/query.ts';
import { mapInTurn } from '../../parser/tree/walk.ts';
import { DOUBLE_DIGITS, printNumeral } from '../expressions/numerals.ts';
import { FLOAT_DIGITS, isApproximation, LARGE_APPROXIMATION } from '../postgres/casts/number-casts.ts';
import { filled, type Operands, scaleOf, type TrinoRule, unless } from './typed.ts';

/** Fails unless Trino keeps `scale`, which later releases reduce near 38 digits. The test is constant, and so free. */
export function keepingScale(name: string, types: readonly string[], scale: number, result: Expr): Promise<Expr> {
  const sample = operator(name, ...types.map((each) => cast(NULL, each)));
  return filled(
    `CASE WHEN strpos(typeof($1), ',${scale})') > 0 THEN $2 ELSE fail('penstock:feature_not_supported:this release of Trino would round a long decimal') END`,
    sample,
    result,
  );
}

function constant(units: bigint, scale: number): Expr {
  return cast(text(printNumeral({ units, scale })), decimalType({ whole: 0, scale }));
}

/** Trino rounds a quotient's last place half up, and DuckDB half to even. */
export const quotient: TrinoRule = async ([a, b], type, operands) => {
  const [places, divisorType] = [scaleOf(type), await operands.typeOf(present(b))];
  const scale = Math.max(places, scaleOf(await operands.typeOf(present(a))), scaleOf(divisorType));
  if (scale > PLAIN_NUMERIC.scale) return undefined;
  const [x, y] = [await operands.as(present(a), wideDecimal(scale)), await operands.as(present(b))];
  // A whole quotient is asked for only where there is no remainder.
  const template =
    places === 0
      ? '$1 / $2'
      : '$1 / $2 - CASE WHEN abs($1) % (abs($2) * $3) = abs($2) * $4 THEN sign($1) * sign($2) * $5 ELSE 0 END';
  const units = places === 0 ? [] : [constant(2n, places), constant(5n, places + 1), constant(1n, places)];
  return cast(
    await keepingScale('/', [wideDecimal(scale), divisorType], scale, await filled(template, x, y, ...units)),
    type,
  );
};

const product: TrinoRule = async (args, type, operands) => {
  const types = await mapInTurn(args, operands.typeOf);
  const scales = types.map(scaleOf);
  const exact = scales.reduce((a, b) => a + b);
  if (exact > MAX_PRECISION) return undefined;
  const values = await mapInTurn(args, (arg) => operands.as(arg));
  const fractions = await mapInTurn(values, async (value, i) =>
    cast(await filled('$1 - truncate($1)', value), decimalType({ whole: 0, scale: present(scales[i]) })),
  );
  const last = cast(operator('*', ...fractions), wideDecimal(Math.max(...scales, scaleOf(type))));
  const sum = await filled('truncate($1) * $2 + $3 * truncate($2) + $5', ...values, ...fractions, last);
  return cast(await keepingScale('*', scales.map(wideDecimal), exact, sum), type);
};

/** The sign of a double minus its `digits`. From 0.001 to 9e18, a double is a whole multiple of 2^-62. */
async function excessOf(value: Expr, digits: Expr): Promise<Expr> {
  const [size, units] = [await filled('abs($1)', value), cast(text(String(2n ** 62n)), 'DECIMAL(19,0)')];
  const fraction = await filled('CAST(($1 - floor($1)) * CAST($2 AS DOUBLE) AS BIGINT)', size, units);
  const shortest = await filled(
    'least(greatest(abs($1) - CAST(floor($2) AS BIGINT), -1), 2)',
    cast(digits, PLAIN_DECIMAL),
    size,
  );
  const sign = await filled('sign($1 - $2 * $3)', fraction, shortest, units);
  return keepingScale('*', [PLAIN_DECIMAL, PLAIN_DECIMAL], 2 * PLAIN_NUMERIC.scale, sign);
}

/** Trino rounds a float's shortest digits half up. Where those end on half a unit, the float's own value decides. */
async function floatDigits(float: Expr, from: string, type: string): Promise<Expr> {
  const [value, digits] = [cast(float, 'DOUBLE'), present(FLOAT_DIGITS[from])];
  const spelled = (count: number): Promise<Expr> => filled(`nullif("format"('%.${count - 1}e', $1), 'null')`, value);
  const read = (numeral: Expr): Expr => cast(numeral, type);
  const [all, half] = [await spelled(DOUBLE_DIGITS), `5${'0'.repeat(DOUBLE_DIGITS - digits - 1)}e`];
  const [up, down] = [read(await spelled(digits)), read(await filled(`replace($1, '${half}', 'e')`, all))];
  const decided = await filled(
    `CASE WHEN $1 + CASE WHEN regexp_like($2, '[02468]${half}') THEN -0.5 ELSE 0.5 END > 0 THEN $3 ELSE $4 END`,
    await excessOf(value, all),
    all,
    up,
    down,
  );
  const inRange = await unless(
    'abs($1) NOT BETWEEN 0.001 AND 9e18',
    'a cast of such a float to numeric',
    decided,
    value,
  );
  return filled(`CASE WHEN strpos($1, '${half}') > 0 AND $2 <> $3 THEN $4 ELSE $2 END`, all, up, down, inRange);
}

/** Translates a decimal routine whose inputs are `args`. Undefined means that Trino cannot run it. */
export async function routineFor(expr: Cast, args: readonly Expr[], operands: Operands): Promise<Expr | undefined> {
  const { standsFor, type, column, rounds } = expr;
  if (standsFor === 'quotient') return quotient(args, type, operands);
  if (standsFor === 'product') return product(args, type, operands);
  if (standsFor === 'power' || expr.orNull) return undefined;
  const from = await operands.typeOf(present(args[0]));
  const value = await operands.as(present(args[0]));
  if (standsFor === 'rounding') return cast(value, type);
  if (isApproximation(present(args[0])))
    return unless(
      `abs($1) >= ${LARGE_APPROXIMATION}`,
      'rounding so large a root',
      await floatDigits(value, from, type),
      value,
    );
  if (isFloat(from)) return rounds === 'none' ? undefined : floatDigits(value, from, type);
  if (!digitsOf(from)) return undefined;
  if (rounds !== 'none') return cast(value, type);
  return unless(
    '$1',
    `rounding a value for column "${column}"`,
    cast(value, type),
    operator('<>', cast(value, type), value),
  );
}
