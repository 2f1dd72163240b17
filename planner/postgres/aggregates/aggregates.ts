/** Rewrites aggregates to give Postgres's types and results. */

import { printExpr } from '../../../parser/printing/printer.ts';
import { isExact } from '../../../parser/syntax/types.ts';
import { allOf, call, cast, conjuncts, form, NULL, text } from '../../../parser/tree/build.ts';
import type { Call, Expr } from '../../../parser/tree/query.ts';
import {
  isBlank,
  isList,
  type Rule,
  type Rules,
  sql,
  stringOf,
  unchanged,
  unless,
} from '../../expressions/template.ts';
import { castAs } from '../casts/casts.ts';
import { intervalSum } from '../values/intervals.ts';
import { STATISTIC_RULES } from './statistics.ts';
import { readsRow, WINDOW_RULES } from './windows.ts';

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

/** Template text for the value at `fraction` of the sorted list `$1`. */
type Percentile = (fraction: string) => string;

const DISCRETE: Percentile = (fraction) => `$1[greatest(1, CAST(ceil(${fraction} * len($1)) AS BIGINT))]`;
const BETWEEN_INTERVALS: Percentile = (fraction) => {
  const place = `${fraction} * (len($1) - 1)`;
  const [low, high] = ['floor', 'ceil'].map((name) => `$1[CAST(${name}(${place}) AS BIGINT) + 1]`);
  return `${low} + (${high} - ${low}) * (${place} - floor(${place}))`;
};

function ifFraction(fraction: string, value: string): string {
  const message = `'percentile value ' || ${fraction} || ' is not between 0 and 1'`;
  const checked = unless(`${fraction} NOT BETWEEN 0 AND 1`, 'numeric_value_out_of_range', message, value);
  return `CASE WHEN ${fraction} IS NOT NULL THEN ${checked} END`;
}

/**
 * Rewrites percentile_cont and percentile_disc, which DuckDB's grammar renames to quantile_cont and quantile_disc.
 * DuckDB's versions accept a negative fraction, round a discrete position differently, interpolate decimals at their
 * own scale, and cannot interpolate intervals.
 */
const percentile: Rule = async (expr, typeOf) => {
  const [[order], [written, more]] = [expr.orderBy ?? [], expr.args];
  if (!order || !written || more) return undefined;
  const isMany = isList(await typeOf(written)) || /^\s*\{/.test(stringOf(written) ?? '');
  const shape = isMany ? 'DOUBLE[]' : 'DOUBLE';
  const fraction = castAs(written, shape);
  const type = await typeOf(order.expr);
  const each = (value: Percentile, given: string): string =>
    isMany
      ? `list_transform(${given}, lambda fraction: ${ifFraction('fraction', value('fraction'))})`
      : ifFraction(given, value(given));
  if (expr.name === 'quantile_cont' && type !== 'INTERVAL') {
    const values = isExact(type) || type === 'FLOAT' ? cast(order.expr, 'DOUBLE') : order.expr;
    if (isBlank(written)) return { ...expr, name: 'first', args: [cast(NULL, shape)], orderBy: undefined };
    return { ...expr, args: [await sql(each(String, '$1'), fraction)], orderBy: [{ ...order, expr: values }] };
  }
  const filter = allOf([...conjuncts(expr.filter), form('IS NOT NULL', order.expr)]);
  const values = { ...expr, name: 'list', args: [order.expr], orderBy: undefined, filter };
  const pick = expr.name === 'quantile_disc' ? DISCRETE : BETWEEN_INTERVALS;
  const picked = each(pick, '$2');
  const sorted = call('list_sort', values, text(order.descending ? 'DESC' : 'ASC'));
  return sql(isMany ? `CASE WHEN $1 IS NOT NULL THEN ${picked} END` : picked, sorted, fraction);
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

/** Adds ORDER BY to a DISTINCT aggregate. Postgres sorts to find distinct values, and queries rely on that order. */
export function sortedIfDistinct(expr: Call): Call {
  const [value] = expr.args;
  const isUnordered = expr.distinct && !expr.orderBy && !expr.over && value && value.kind !== 'literal';
  return isUnordered ? { ...expr, orderBy: [{ expr: value, descending: false, nullsFirst: false }] } : expr;
}

const SEPARATED = `list_aggr(list_transform($1, lambda part, place:
  CASE WHEN place > 1 THEN struct_extract(part, 'separator') ELSE '' END || struct_extract(part, 'value')), 'string_agg', '')`;

/** In Postgres a separator may be NULL, and may differ from row to row. */
async function joinedText(expr: Call, value: Expr, written: Expr): Promise<Expr> {
  const separator = stringOf(written) === undefined ? form('COALESCE', cast(written, 'VARCHAR'), text('')) : written;
  if (!readsRow(written) || expr.distinct) return sortedIfDistinct({ ...expr, args: [value, separator] });
  const part = { ...call('struct_pack', value, separator), argNames: ['value', 'separator'] };
  const filter = allOf([...conjuncts(expr.filter), form('IS NOT NULL', value)]);
  return sql(SEPARATED, { ...expr, name: 'list', args: [part], filter });
}

/** DuckDB joins only text, so bytes go through their hexadecimal digits, which sort as they do. */
const stringAgg: Rule = async (expr, typeOf) => {
  const [value, separator] = expr.args;
  if (!value || !separator) return sortedIfDistinct(expr);
  if ((await typeOf(value)) !== 'BLOB') return joinedText(expr, value, separator);
  const digits = call('hex', value);
  const orderBy = expr.orderBy?.map((order) =>
    printExpr(order.expr) === printExpr(value) ? { ...order, expr: digits } : order,
  );
  return call('unhex', await joinedText({ ...expr, orderBy }, digits, call('hex', castAs(separator, 'BLOB'))));
};

export const AGGREGATE_RULES: Rules = {
  ...unchanged('any_value bit_and bit_or bit_xor bool_and bool_or count max min'),
  ...STATISTIC_RULES,
  ...WINDOW_RULES,
  sum,
  quantile_cont: percentile,
  quantile_disc: percentile,
  mode,
  every: (expr) => ({ ...expr, name: 'bool_and' }),
  string_agg: stringAgg,
};
