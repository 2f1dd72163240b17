/** Aggregates and window functions. */
import { call, cast } from '../../parser/build.ts';
import type { Call } from '../../parser/query.ts';
import { isExact } from '../../parser/types.ts';
import { integerResult } from './numbers.ts';
import { type Rule, type Rules, sql, unchanged } from './template.ts';
import { intervalSum } from './times.ts';

/** DuckDB sums every integer into a HUGEINT. Postgres's types decide how a sum divides. */
const SUM_TYPES: Readonly<Record<string, string>> = {
  TINYINT: 'BIGINT',
  SMALLINT: 'BIGINT',
  INTEGER: 'BIGINT',
  BIGINT: 'DECIMAL(38,0)',
  FLOAT: 'FLOAT',
};

const sum: Rule = async (expr, typeOf) => {
  const from = expr.args[0] && !expr.exportState ? await typeOf(expr.args[0]) : undefined;
  if (from === 'INTERVAL') return intervalSum(expr);
  const type = SUM_TYPES[from ?? ''];
  return type ? cast(expr, type) : undefined;
};

/** DuckDB would interpolate between decimals at their own scale. */
const percentile: Rule = async (expr, typeOf) => {
  const [order] = expr.orderBy ?? [];
  if (!order || expr.args.length !== 1 || !isExact(await typeOf(order.expr))) return undefined;
  return { ...expr, orderBy: [{ ...order, expr: cast(order.expr, 'DOUBLE') }] };
};

/** Of values that are equally frequent, Postgres gives the first in the order. */
const mode: Rule = (expr) => {
  const [order] = expr.orderBy ?? [];
  if (!order || expr.args.length > 0) return undefined;
  const counts = call('map_entries', { ...expr, name: 'histogram', args: [order.expr], orderBy: undefined });
  const frequencies = "list_transform($1, lambda entry: struct_extract(entry, 'value'))";
  const commonest = `struct_extract($1[list_position(${frequencies}, list_max(${frequencies}))], 'key')`;
  return sql(commonest, order.descending ? call('list_reverse', counts) : counts);
};

/** Postgres finds distinct values by sorting them, and queries have come to rely on that order. */
export function sortedIfDistinct(expr: Call): Call {
  const [value] = expr.args;
  const isUnordered = expr.distinct && !expr.orderBy && !expr.over && value && value.kind !== 'literal';
  return isUnordered ? { ...expr, orderBy: [{ expr: value, descending: false, nullsFirst: false }] } : expr;
}

export const AGGREGATE_RULES: Rules = {
  ...unchanged('any_value bit_and bit_or bit_xor bool_and bool_or count max min'),
  ...unchanged('cume_dist dense_rank first_value lag last_value lead nth_value percent_rank rank row_number'),
  ...unchanged('corr covar_pop covar_samp stddev stddev_pop stddev_samp var_pop var_samp variance'),
  ...unchanged('regr_avgx regr_avgy regr_count regr_intercept regr_r2 regr_slope regr_sxx regr_sxy regr_syy'),
  sum,
  quantile_cont: percentile,
  mode,
  every: (expr) => ({ ...expr, name: 'bool_and' }),
  array_agg: sortedIfDistinct,
  string_agg: sortedIfDistinct,
  ntile: integerResult,
};
