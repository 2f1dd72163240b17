/** Comparisons and arithmetic. */

import { present } from '../../parser/error.ts';
import { isExact, isFloat } from '../../parser/syntax/types.ts';
import { cast, form, operator } from '../../parser/tree/build.ts';
import type { Expr } from '../../parser/tree/query.ts';
import { mapInTurn } from '../../parser/tree/walk.ts';
import { keepingScale, quotient } from './decimals.ts';
import { timeArithmetic } from './times.ts';
import { filled, isNarrowInteger, type Operands, precisionOf, scaleOf, type TrinoRule } from './typed.ts';

/** In DuckDB, NaN equals itself and is above every number. In Trino, every comparison with it is false. */
const WITH_NAN: Readonly<Record<string, string>> = {
  '=': '$1 = $2 OR is_nan($1) AND is_nan($2)',
  '<>': 'NOT ($1 = $2 OR is_nan($1) AND is_nan($2))',
  '<': '$1 < $2 OR is_nan($2) AND NOT is_nan($1)',
  '>': '$1 > $2 OR is_nan($1) AND NOT is_nan($2)',
  '<=': '$1 <= $2 OR is_nan($2) AND (is_nan($1) OR NOT is_nan($1))',
  '>=': '$1 >= $2 OR is_nan($1) AND (is_nan($2) OR NOT is_nan($2))',
};

/** Exact numbers compare alike in any type, and a column that is not cast lets Trino skip files. */
async function comparable(args: readonly Expr[], operands: Operands): Promise<[Expr[], string]> {
  const type = await operands.commonType(args);
  const values = await mapInTurn(args, async (arg) =>
    operands.as(
      arg,
      isExact(type) && isExact(await operands.typeOf(arg)) && (await operands.constant(arg)) === undefined
        ? undefined
        : type,
    ),
  );
  return [values, type];
}

function comparison(name: string): TrinoRule {
  return async (args, _, operands) => {
    const [values, type] = await comparable(args, operands);
    const template = isFloat(type) ? WITH_NAN[name] : undefined;
    return template ? filled(template, ...values) : operator(name, ...values);
  };
}

const within: TrinoRule = async (args, _, operands) => {
  const [values, type] = await comparable(args, operands);
  if (!isFloat(type)) return form('IN', ...values);
  const tests = await mapInTurn(values.slice(1), (each) => filled(present(WITH_NAN['=']), present(values[0]), each));
  return tests.length > 1 ? operator('OR', ...tests) : tests[0];
};

const between: TrinoRule = async (args, _, operands) => {
  const [values, type] = await comparable(args, operands);
  if (!isFloat(type)) return form('BETWEEN', ...values);
  return operator(
    'AND',
    ...(await mapInTurn(['>=', '<='], (name, i) =>
      filled(present(WITH_NAN[name]), present(values[0]), present(values[i + 1])),
    )),
  );
};

function arithmetic(name: string): TrinoRule {
  return async (args, type, operands) => {
    if (!isExact(type) && !isFloat(type)) return timeArithmetic(name, args, type, operands);
    const own = await mapInTurn(args, operands.typeOf);
    if (own.includes('DATE')) return timeArithmetic(name, args, type, operands);
    const isDecimal = type.startsWith('DECIMAL');
    const types = own.map((each) => (isDecimal && isExact(each) ? each : type));
    const values = await mapInTurn(args, (arg, i) => operands.as(arg, types[i]));
    if (name === '/' || name === '//' || name === '%') {
      if (!isFloat(type) && (name === '/' || (name === '//' && !isNarrowInteger(type)))) return undefined;
      const result = operator(name === '%' ? name : '/', ...values);
      // Trino would give an infinity.
      return isFloat(type)
        ? filled("CASE WHEN $2 = 0 AND $1 IS NOT NULL THEN fail('Division by zero') ELSE $3 END", ...values, result)
        : cast(result, type);
    }
    const result = operator(name, ...values);
    if (!isDecimal || args.length === 1) return cast(result, type);
    const mayPass = types.reduce((sum, each) => sum + precisionOf(each), 0) > 38 && scaleOf(type) > 0;
    return cast(mayPass ? await keepingScale(name, types, scaleOf(type), result) : result, type);
  };
}

/** A function of one number, for the types that `takes` names. */
function ofNumber(template: string, takes: (type: string) => boolean): TrinoRule {
  return async ([value, more], type, operands) => {
    if (!value || more || !takes(await operands.typeOf(value))) return undefined;
    return cast(await filled(template, await operands.as(value)), type);
  };
}

const isNumber = (type: string): boolean => isExact(type) || isFloat(type);

function rounding(name: string): TrinoRule {
  return async ([value, digits], type, operands) => {
    const places = digits ? Number((await operands.constant(digits)) ?? NaN) : 0;
    if (!value || !isExact(await operands.typeOf(value)) || !(places >= 0 && places <= 38)) return undefined;
    const isWhole = scaleOf(await operands.typeOf(value)) <= places;
    return cast(await filled(isWhole ? '$1' : `${name}($1, ${places})`, await operands.as(value)), type);
  };
}

/** GREATEST and LEAST ignore NULLs in DuckDB, but give NULL in Trino. */
function extreme(name: string): TrinoRule {
  return async (args, type, operands) => {
    if (isFloat(type) || args.length > 8) return undefined;
    const values = await mapInTurn(args, (arg) => operands.as(arg, type));
    if (values.length < 2) return values[0];
    const each = values.map(
      (_, i) => `coalesce(${[i, ...[...values.keys()].filter((j) => j !== i)].map((j) => `$${j + 1}`)})`,
    );
    return filled(`${name}(${each})`, ...values);
  };
}

export const NUMBER_RULES: Readonly<Record<string, TrinoRule>> = {
  ...Object.fromEntries(
    [...Object.keys(WITH_NAN), 'IS DISTINCT FROM', 'IS NOT DISTINCT FROM'].map((name) => [name, comparison(name)]),
  ),
  ...Object.fromEntries(['+', '-', '*', '/', '//', '%'].map((name) => [name, arithmetic(name)])),
  IN: within,
  BETWEEN: between,
  decimal_division: quotient,
  abs: ofNumber('abs($1)', isNumber),
  floor: ofNumber('floor($1)', isNumber),
  ceil: ofNumber('ceil($1)', isNumber),
  ceiling: ofNumber('ceil($1)', isNumber),
  sign: ofNumber('sign($1)', isExact),
  isnan: ofNumber('is_nan($1)', isFloat),
  sqrt: async ([value], type, operands) => filled('sqrt($1)', await operands.as(present(value), type)),
  round: rounding('round'),
  trunc: rounding('truncate'),
  greatest: extreme('greatest'),
  least: extreme('least'),
};
