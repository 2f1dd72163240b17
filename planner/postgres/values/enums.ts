/** The values of an ENUM sort in the order in which they were declared. */
import { cast } from '../../../parser/tree/build.ts';
import type { Expr } from '../../../parser/tree/query.ts';
import type { TypeOf } from '../../expressions/scope.ts';
import { type Rules, stringOf, unchanged } from '../../expressions/template.ts';

/** The operands of `<` and the like, or of BETWEEN. DuckDB would compare an ENUM with a string as text. */
export async function inEnumOrder(args: readonly Expr[], typeOf: TypeOf): Promise<readonly Expr[]> {
  const isString = (arg: Expr): boolean => stringOf(arg) !== undefined;
  const value = args.some(isString) ? args.find((arg) => !isString(arg)) : undefined;
  const type = value && (await typeOf(value));
  return type && /^ENUM\(.*\)$/s.test(type) ? args.map((arg) => (isString(arg) ? cast(arg, type) : arg)) : args;
}

export const ENUM_RULES: Rules = unchanged('enum_first enum_last enum_range');
