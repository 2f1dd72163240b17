/** Comparisons of numbers of different types. */

import { type Digits, digitsOf, isExact, isFloat, wideDecimal } from '../../../parser/syntax/types.ts';
import { call, cast } from '../../../parser/tree/build.ts';
import type { Expr } from '../../../parser/tree/query.ts';
import { decimalConstant, digitsIn, type Numeral, numeralOf } from '../../expressions/numerals.ts';
import type { TypeOf } from '../../expressions/scope.ts';
import { isList, numberOf } from '../../expressions/template.ts';
import { commonDecimal, withCommonScale } from '../values/common-types.ts';

/**
 * Operands that compare as `value` and `constant` do, for when no decimal type holds both. A constant outside the
 * value's range is compared by whole parts. A constant's excess decimals are replaced by a single 5.
 */
function besideConstant(value: Expr, digits: Digits, constant: Numeral): [value: Expr, constant: Expr | undefined] {
  const isBeyond = digitsIn(constant).whole > digits.whole;
  const scale = isBeyond ? 0 : Math.min(digits.scale, constant.scale);
  const unit = 10n ** BigInt(constant.scale - scale);
  const cut = { units: constant.units / unit, scale };
  if (isBeyond) return [cast(call('trunc', value), wideDecimal(0)), decimalConstant(cut)];
  const half = constant.units % unit === 0n ? 0n : constant.units < 0n ? -5n : 5n;
  return [value, decimalConstant(half ? { units: cut.units * 10n + half, scale: scale + 1 } : cut)];
}

/** Shortens a constant that is compared with an exact number. DuckDB would overflow in casting both to one type. */
function withConstantFitted(args: readonly Expr[], types: readonly (string | undefined)[]): readonly Expr[] {
  const place = args.findLastIndex((arg) => numeralOf(arg));
  const [constant, value, digits] = [
    args[place] && numeralOf(args[place]),
    args[1 - place],
    digitsOf(types[1 - place]),
  ];
  if (!constant || !value || !digits || !commonDecimal(types)) return args;
  const [own, other] = besideConstant(value, digits, constant);
  return !other ? args : place === 0 ? [other, own] : [own, other];
}

/** Casts numbers for comparison. Postgres compares a real with an exact number as doubles, and DuckDB as reals. */
export async function comparable(args: readonly Expr[], typeOf: TypeOf): Promise<readonly Expr[]> {
  const mayDiffer = (arg: Expr): boolean =>
    arg.kind !== 'literal' || (arg.type === 'number' && !(Math.abs(numberOf(arg) ?? Infinity) < 2 ** 24));
  const candidates = args.filter(mayDiffer);
  if (candidates.length < 2) return args;
  const types: (string | undefined)[] = [];
  for (const arg of candidates) {
    types.push(await typeOf(arg));
    // Two arrays are compared in their common type.
    if (isList(types[0])) return withCommonScale(args, typeOf);
    if (!isExact(types.at(-1)) && !isFloat(types.at(-1))) return args;
  }
  if (args.length === 2 && types.every(isExact)) return withConstantFitted(args, types);
  if (!types.includes('FLOAT') || !types.some(isExact)) return args;
  return args.map((arg) => (mayDiffer(arg) ? cast(arg, 'DOUBLE') : arg));
}
