/** DuckDB recurses as it turns JSON into a VARIANT, and a deep enough document would end the process. */

import { unsupported } from '../../../parser/error.ts';
import { JSONB } from '../../../parser/syntax/types.ts';
import { cast } from '../../../parser/tree/build.ts';
import type { Call, Expr } from '../../../parser/tree/query.ts';
import { isTooDeep } from '../../../storage/layout/jsonb.ts';
import type { TypeOf } from '../../expressions/scope.ts';
import { isUntyped, sql, textOf, unless } from '../../expressions/template.ts';

/** A value of type `from` that is safe to turn into a VARIANT. jsonb is never too deep. */
export async function fitForVariant(value: Expr, from: string | undefined): Promise<Expr> {
  if (from === 'JSON') {
    const message = "'a variant cannot hold thousands of levels'";
    return cast(await sql(unless(isTooDeep('$1'), 'program_limit_exceeded', message, '$1'), value), 'JSON');
  }
  if (from !== undefined && !/\bJSON\b/.test(from.replaceAll(JSONB, ''))) return value;
  throw unsupported(`turning ${from ? 'an array or a row of json' : 'a value of unknown type'} into a variant`, {
    hint: 'Convert it with to_json first.',
  });
}

/** The same call, with its first argument checked if the second may name a VARIANT to convert it to. */
export async function withFitArgument(expr: Call, typeOf: TypeOf): Promise<Call> {
  const [value, target] = expr.args;
  const readsJson = /^(from_json|json_transform)(_strict)?$/.test(expr.name);
  if (!value || !target || isUntyped(value) || !(readsJson || expr.name === 'cast_to_type')) return expr;
  const wanted = readsJson ? textOf(target) : await typeOf(target);
  // A structure in JSON may spell the name with escapes.
  if (wanted !== undefined && !/variant|\\u/i.test(wanted)) return expr;
  return { ...expr, args: expr.args.with(0, await fitForVariant(value, readsJson ? 'JSON' : await typeOf(value))) };
}
