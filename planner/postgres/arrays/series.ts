/** generate_series. */

import { FOLDED_LIST_FACTOR, ifItFits } from '../../../parser/printing/size-guards.ts';
import { isDecimal, wideDecimal } from '../../../parser/syntax/types.ts';
import { call, cast, column, number, select } from '../../../parser/tree/build.ts';
import type { Call, Expr, From } from '../../../parser/tree/query.ts';
import { mapInTurn } from '../../../parser/tree/walk.ts';
import type { TypeOf } from '../../expressions/scope.ts';
import { lambda, numberOf, type Rule, sql, stringOf, unless, variable } from '../../expressions/template.ts';
import { typedAs } from '../casts/casts.ts';
import { asType, constantInterval } from '../times/time-arithmetic.ts';
import { type Decimal, decimalsOf, exprOf, product, sum, wholeQuotient, withDecimals } from '../values/decimals.ts';
import { seriesBytes } from '../values/result-sizes.ts';

export type FunctionItem = Extract<From, { kind: 'function' }>;

const FIRST_DAY = ifItFits('$1', { most: `${FOLDED_LIST_FACTOR} * ${seriesBytes('$1', '$2', '$3', true)}` }, []);
/** A series in steps of days. A step into a repeated hour takes the later one, and is dropped if past the end. */
const DAILY = `list_filter(list_transform(generate_series(${FIRST_DAY}, $2, $3), lambda day, place:
  CASE WHEN place = 1 THEN day ELSE CAST(CAST(day AS TIMESTAMP) AS TIMESTAMPTZ) END), lambda day: day <= greatest($1, $2))`;

/** Template text for `value` that fails if the step is zero, where DuckDB would give no rows. */
function unlessZeroStep(isZero: string, value: string): string {
  return unless(isZero, 'invalid_parameter_value', "'step size cannot equal zero'", value);
}

/** generate_series over numerics. Whole numbers are counted as bigints, and then have `type`. Fractions give a list. */
async function decimalSeries(expr: Call, typeOf: TypeOf): Promise<{ series: Call; type?: string } | undefined> {
  const bounds = await decimalsOf(expr.args.length === 2 ? [...expr.args, number(1)] : expr.args, typeOf);
  if (bounds?.length !== 3) return undefined;
  if (bounds.every(({ scale }) => scale === 0))
    return { series: { ...expr, args: bounds.map((each) => cast(each.expr, 'BIGINT')) }, type: wideDecimal(0) };
  const list = await withDecimals(bounds as [Decimal, Decimal, Decimal], async ([start, stop, step]) => {
    const span = sum('-', stop, start);
    const place = { expr: cast(variable('place'), 'DECIMAL(18,0)'), whole: 18, scale: 0, isPlain: false };
    const last = unlessZeroStep('$2 = 0', 'CASE WHEN sign($1) = -sign($2) THEN -1 ELSE $3 END');
    const places = await sql(
      `generate_series(0, ${ifItFits('$1', { most: `${FOLDED_LIST_FACTOR} * ${seriesBytes('0', '$1', '1', false)}` }, [])})`,
      await sql(`CAST(${last} AS BIGINT)`, span.expr, step.expr, await wholeQuotient(span, step)),
    );
    return call('list_transform', places, lambda(['place'], exprOf(sum('+', start, await product(place, step)))));
  });
  return list.kind === 'call' ? { series: list } : undefined;
}

/** Types the arguments as Postgres does. DuckDB would return bigints for integers, and timestamps for dates. */
async function seriesOf(expr: Call, typeOf: TypeOf): Promise<{ series: Call; type?: string }> {
  const types = await mapInTurn(expr.args, (arg) => typeOf(arg));
  const known = types.filter((_, i) => stringOf(expr.args[i]) === undefined);
  const counted = async (args: readonly Expr[]): Promise<Call> => ({
    ...expr,
    args: await mapInTurn(args, async (arg, i) =>
      i === 2 && !numberOf(arg) ? sql(unlessZeroStep('$1 = 0', '$1'), cast(arg, 'BIGINT')) : arg,
    ),
  });
  if (known.length > 0 && known.every((type) => type === 'INTEGER' || type === 'SMALLINT'))
    return { series: await counted(expr.args.map((arg) => typedAs(arg, 'INTEGER'))), type: 'INTEGER' };
  const numerics = known.some(isDecimal) && (await decimalSeries(expr, typeOf));
  if (numerics) return numerics;
  const isTimed = expr.args.length === 3 && known.some((type) => /^(DATE|TIMESTAMP|INTERVAL)/.test(type ?? ''));
  if (!isTimed) return { series: await counted(expr.args) };
  const moment = known.includes('TIMESTAMP') && !known.includes('TIMESTAMPTZ') ? 'TIMESTAMP' : 'TIMESTAMPTZ';
  const typed = async (arg: Expr, i: number): Promise<Expr> =>
    i < 2 ? asType(arg, moment) : sql(unlessZeroStep("$1 = INTERVAL '0'", '$1'), asType(arg, 'INTERVAL'));
  const args = await mapInTurn(expr.args, typed);
  const step = expr.args[2] && constantInterval(asType(expr.args[2], 'INTERVAL'));
  const daily = moment === 'TIMESTAMPTZ' && step?.days && !step.micros ? await sql(DAILY, ...args) : undefined;
  return { series: daily?.kind === 'call' ? daily : { ...expr, args } };
}

/** generate_series in a select list. */
export const seriesRows: Rule = async (expr, typeOf) => {
  const { series, type } = await seriesOf(expr, typeOf);
  return call('unnest', type ? cast(series, `${type}[]`) : series);
};

/** generate_series in FROM. */
export async function seriesItem(from: FunctionItem, alias: string, typeOf: TypeOf): Promise<From> {
  const { series, type } = await seriesOf(from.call, typeOf);
  const columnAliases = from.columnAliases?.length ? from.columnAliases : [alias];
  if (!type)
    return { ...from, call: series.name === from.call.name ? series : call('unnest', series), alias, columnAliases };
  const inner: From = { ...from, call: series, alias: 'series', columnAliases: ['value'], sample: undefined };
  const query = select(
    [cast(column('series', 'value'), type), ...(from.ordinality ? [column('series', 'ordinality')] : [])],
    inner,
  );
  return { kind: 'derived', query, alias, columnAliases, sample: from.sample, isFunction: true };
}
