/** Window functions. */
import { isExact, isFloat } from '../../../parser/syntax/types.ts';
import { call, cast, form } from '../../../parser/tree/build.ts';
import type { Expr } from '../../../parser/tree/query.ts';
import { contains } from '../../../parser/tree/walk.ts';
import {
  isUntyped,
  numberOf,
  type Rule,
  type Rules,
  sql,
  stringOf,
  unchanged,
  unless,
} from '../../expressions/template.ts';
import { typedAs } from '../casts/casts.ts';

/** Whether an expression can have another value in each row. */
export function readsRow(expr: Expr): boolean {
  return contains(expr, ({ kind }) => kind === 'column' || kind === 'subquery' || kind === 'position');
}

/** lag and lead. DuckDB would cast the default to the value's type, and so truncate a timestamp to a date. */
const shifted: Rule = async (expr, typeOf) => {
  const [value, , fallback] = expr.args;
  if (!value || !fallback) return undefined;
  const own = isUntyped(fallback) ? undefined : await typeOf(value);
  if (stringOf(fallback) !== undefined)
    return own ? { ...expr, args: expr.args.with(2, typedAs(fallback, own)) } : undefined;
  const common = await typeOf(form('COALESCE', value, fallback));
  if (!common) return undefined;
  const args = expr.args.with(0, cast(value, common));
  if (stringOf(value) === undefined && (isExact(common) || isFloat(common)))
    return { ...expr, args: args.with(2, cast(fallback, common)) };
  return own && own !== common ? { ...expr, args } : undefined;
};

const nthValue: Rule = async (expr) => {
  const [, place] = expr.args;
  if (!place || isUntyped(place) || (numberOf(place) ?? 0) > 0) return undefined;
  const message = "'argument of nth_value must be greater than zero'";
  const checked = await sql(
    unless('$1 <= 0', 'invalid_argument_for_nth_value_function', message, '$1'),
    cast(place, 'BIGINT'),
  );
  return { ...expr, args: expr.args.with(1, checked) };
};

/** Postgres reads the number of buckets from a partition's first row, and DuckDB from each row. */
const ntile: Rule = (expr) => {
  const [count] = expr.args;
  if (!count || !expr.over || !readsRow(count)) return cast(expr, 'INTEGER');
  const first = { ...call('first_value', count), over: { ...expr.over, frame: undefined } };
  const message = "'an argument of ntile that changes within a partition is not supported'";
  return sql(
    unless('$1 IS DISTINCT FROM $2', 'feature_not_supported', message, 'CAST($3 AS INTEGER)'),
    count,
    first,
    expr,
  );
};

export const WINDOW_RULES: Rules = {
  ...unchanged('cume_dist dense_rank first_value last_value percent_rank rank row_number'),
  lag: shifted,
  lead: shifted,
  nth_value: nthValue,
  ntile,
};
