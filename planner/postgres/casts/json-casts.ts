/** Casts from json and jsonb to numbers and booleans. They go through text, since DuckDB's would go through a double. */

import { quoteText } from '../../../parser/quote.ts';
import { displayType, isExact, isFloat, isInteger, JSONB } from '../../../parser/syntax/types.ts';
import type { Expr } from '../../../parser/tree/query.ts';
import { sql, unless } from '../../expressions/template.ts';
import { unquoted } from '../values/json-paths.ts';
import { typeName } from '../values/json-text.ts';
import { documentOf } from '../values/jsonb.ts';

/** The text to cast to `type`, or undefined if DuckDB's cast is right. It fails for jsonb of the wrong kind. */
export async function scalarText(value: Expr, from: string | undefined, type: string): Promise<Expr | undefined> {
  if (from === 'JSON') return isExact(type) && !isInteger(type) ? unquoted(value, from) : undefined;
  const isNumber = isExact(type) || isFloat(type);
  if (from !== JSONB || !(isNumber || type === 'BOOLEAN')) return undefined;
  const fault = isNumber ? "$1 < '-' OR $1 >= ':'" : "$1 NOT IN ('true', 'false')";
  const message = `'cannot cast jsonb ' || ${typeName('$1')} || ${quoteText(` to type ${displayType(type)}`)}`;
  return sql(unless(fault, 'invalid_parameter_value', message, '$1'), documentOf(value));
}
