/** `width_bucket` with an array of thresholds. */
import type { Expr } from '../../../parser/tree/query.ts';
import type { TypeOf } from '../../expressions/scope.ts';
import { sql, stringOf, unless } from '../../expressions/template.ts';
import { typedAs } from '../casts/casts.ts';
import { dimensions } from '../values/dimensions.ts';

/** Postgres uses a binary search, whose answer for an unsorted array is arbitrary, so such an array is refused. */
const BUCKET = unless(
  '$1 IS NOT NULL AND (list_count($2) < len($2) OR $2 <> list_sort($2))',
  'invalid_parameter_value',
  "'the thresholds of width_bucket must be in ascending order, and not null'",
  'CASE WHEN $1 IS NOT NULL THEN CAST(len(list_filter($2, lambda bound: bound <= $1)) AS INTEGER) END',
);

export async function bucketAmong(value: Expr, thresholds: Expr, typeOf: TypeOf): Promise<Expr | undefined> {
  if (stringOf(thresholds) !== undefined) return sql(BUCKET, value, typedAs(thresholds, `${await typeOf(value)}[]`));
  return dimensions(await typeOf(thresholds)) === 1 ? sql(BUCKET, value, thresholds) : undefined;
}
