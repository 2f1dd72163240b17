/** Dates, times and intervals. */

import { call, cast, number, operator, text } from '../../parser/build.ts';
import { present, SqlError } from '../../parser/error.ts';
import type { Call, Expr } from '../../parser/query.ts';
import type { TypeOf } from '../scope.ts';
import { typedAs } from './casts.ts';
import { byCount, given, type Rule, type Rules, sql, stringOf, textOf, unchanged, unless } from './template.ts';
import { fixedOffset } from './zones.ts';

const DAY = 86_400_000_000;
const MONTHS = "(date_part('year', $1) * 12 + date_part('month', $1))";
const DAYS = "date_part('day', $1)";
const CLOCK = `(date_part('hour', $1) * 3600000000 + date_part('minute', $1) * 60000000 + date_part('microseconds', $1))`;
const INTERVAL_PARTS: Readonly<Record<string, string>> = {
  years: 'to_years(CAST($1 AS INTEGER))',
  months: 'to_months(CAST($1 AS INTEGER))',
  weeks: 'to_weeks(CAST($1 AS INTEGER))',
  days: 'to_days(CAST($1 AS INTEGER))',
  hours: 'to_hours(CAST($1 AS BIGINT))',
  mins: 'to_minutes(CAST($1 AS BIGINT))',
  secs: 'to_microseconds(CAST(CAST($1 AS DOUBLE) * 1000000 AS BIGINT))',
};

/** A count of small units as a decimal of large ones. */
function scaled(count: string, digits: number): string {
  return `CAST(CAST(${count} AS DECIMAL(${37 - digits},0)) * 0.${'1'.padStart(digits, '0')} AS DECIMAL(38,${digits}))`;
}

function unitOf(expr: Expr | undefined): string | undefined {
  return textOf(expr)
    ?.toLowerCase()
    .replace(/(?<=second)s$/, '');
}

/** It gives a numeric, where `date_part` gives a double. */
const extract: Rule = async ({ args: [field, value] }, typeOf) => {
  if (!field || !value) return undefined;
  const unit = unitOf(field);
  if (unit === 'second' || unit === 'millisecond')
    return sql(scaled("date_part('microseconds', $1)", unit === 'second' ? 6 : 3), value);
  if (unit === 'julian') return call('date_part', field, value);
  const type = unit === 'epoch' ? await typeOf(value) : undefined;
  if (unit !== 'epoch' || type === 'DATE') return cast(call('date_part', field, value), 'DECIMAL(18,0)');
  return sql(type === 'INTERVAL' ? 'CAST(epoch($1) AS DECIMAL(38,6))' : scaled('epoch_us($1)', 6), value);
};

const datePart: Rule = (expr) => {
  const [field, value] = expr.args;
  const unit = unitOf(field);
  if (!value || unit === undefined) return undefined;
  if (unit !== 'second' && unit !== 'millisecond') return cast(expr, 'DOUBLE');
  return operator('/', call('date_part', text('microseconds'), value), number(unit === 'second' ? 1e6 : 1e3));
};

const dateTrunc: Rule = async (expr, typeOf) => {
  const [field, value, zone] = expr.args;
  if (!field || !value) return undefined;
  if (zone) return sql('timezone($3, date_trunc($1, timezone($3, CAST($2 AS TIMESTAMPTZ))))', field, value, zone);
  const type = await typeOf(value);
  // Postgres's centuries start with their year 1.
  const years = { century: 100, millennium: 1000 }[unitOf(field) ?? ''];
  const start = typeof years === 'number' && type !== 'INTERVAL';
  const truncated = start
    ? await sql("date_trunc($1, $2 - INTERVAL '1 year') + INTERVAL '1 year'", field, value)
    : expr;
  return type === 'DATE' ? cast(truncated, 'TIMESTAMPTZ') : truncated;
};

/** Bins are counted in elapsed time, whatever the zone. */
const dateBin: Rule = async ({ args: [stride, value, origin] }, typeOf) => {
  if (!stride || !value || !origin) return undefined;
  const isZoned =
    [await typeOf(value), await typeOf(origin)].includes('TIMESTAMPTZ') || (await typeOf(value)) === 'DATE';
  const type = isZoned ? 'TIMESTAMPTZ' : 'TIMESTAMP';
  const step = 'epoch_us($1)';
  const start = given('moment', 'epoch_us($2)', `moment - ((moment - epoch_us($3)) % ${step} + ${step}) % ${step}`);
  const binned = `${isZoned ? 'make_timestamptz' : 'make_timestamp'}(${start})`;
  const positive = unless(`${step} <= 0`, 'datetime_field_overflow', "'stride must be greater than zero'", binned);
  const message = "'timestamps cannot be binned into intervals containing months or years'";
  const args = [cast(typedAs(stride, 'INTERVAL'), 'INTERVAL'), cast(value, type), cast(origin, type)];
  return sql(unless(`${MONTHS} <> 0`, 'feature_not_supported', message, positive), ...args);
};

async function makeInterval({ args, argNames, at }: Call): Promise<Expr> {
  let sum = cast(text('0 seconds'), 'INTERVAL');
  for (const [i, arg] of args.entries()) {
    const name = argNames?.[i] ?? Object.keys(INTERVAL_PARTS)[i] ?? '';
    if (!Object.hasOwn(INTERVAL_PARTS, name))
      throw new SqlError('undefined_function', `make_interval takes ${Object.keys(INTERVAL_PARTS).join(', ')}`, { at });
    sum = operator('+', sum, await sql(present(INTERVAL_PARTS[name]), arg));
  }
  return sum;
}

/** An interval from a count of microseconds, with whole days and, if asked, whole months of 30 days taken out. */
function justified(micros: string, withMonths: boolean): string {
  const days = `total // ${DAY}`;
  const large = withMonths
    ? `to_months(CAST(${days} // 30 AS INTEGER)) + to_days(CAST(${days} % 30 AS INTEGER))`
    : `to_days(CAST(${days} AS INTEGER))`;
  return given('total', micros, `${large} + to_microseconds(total % ${DAY})`);
}

/** DuckDB cannot sum intervals. Months, days and the rest are summed apart, as none converts to another. */
export function intervalSum(expr: Call): Promise<Expr> {
  const total = (part: string): string => `list_sum(list_transform($1, lambda span: ${part.replaceAll('$1', 'span')}))`;
  return sql(
    `to_months(CAST(${total(MONTHS)} AS INTEGER)) + to_days(CAST(${total(DAYS)} AS INTEGER)) + to_microseconds(CAST(${total(CLOCK)} AS BIGINT))`,
    { ...expr, name: 'array_agg' },
  );
}

export function isMoment(type: string | undefined): type is string {
  return type === 'DATE' || /^TIMESTAMP\w*$/.test(type ?? '');
}

/** Addition and subtraction where DuckDB lacks the operator or gives another type. */
export async function timeArithmetic(
  name: string,
  left: Expr,
  right: Expr,
  type: string | undefined,
  typeOf: TypeOf,
): Promise<Expr | undefined> {
  if (!isMoment(type) && type !== 'TIME' && type !== 'INTERVAL') return undefined;
  const written = stringOf(right);
  const isSame = name === '-' && /^\d+[-:]\d+/.test(written ?? '');
  const other = typedAs(right, isSame ? type : 'INTERVAL');
  const otherType =
    type === 'DATE' || type === 'TIME' || (isMoment(type) && name === '-') ? await typeOf(other) : undefined;
  // The time that passed, which on the day that the clocks change is not what they show.
  if (name === '-' && isMoment(type) && isMoment(otherType) && [type, otherType].includes('TIMESTAMPTZ'))
    return sql(justified('epoch_us($1) - epoch_us($2)', false), cast(left, 'TIMESTAMPTZ'), cast(other, 'TIMESTAMPTZ'));
  if (type === 'DATE' && otherType === 'DATE') return cast(operator(name, left, other), 'INTEGER');
  if (type === 'DATE' && otherType === 'BIGINT') return operator(name, left, cast(other, 'INTEGER'));
  if (type === 'TIME' && otherType === 'TIME' && name === '-')
    return sql('to_microseconds(epoch_us($1) - epoch_us($2))', left, other);
  return operator(name, left, other);
}

/** `(start, end) OVERLAPS (start, end)`. An end may be given as a length. */
export async function overlaps(periods: readonly (readonly Expr[])[], typeOf: TypeOf): Promise<Expr> {
  const ends: string[] = [];
  for (const [i, [, end]] of periods.entries()) {
    const isLength = end && (await typeOf(end)) === 'INTERVAL';
    ends.push(`${isLength ? `$${2 * i + 1} + ` : ''}$${2 * i + 2}`);
  }
  const [a, b] = [`least($1, ${ends[0]})`, `least($3, ${ends[1]})`];
  const test = `${a} = ${b} OR ${a} < greatest($3, ${ends[1]}) AND ${b} < greatest($1, ${ends[0]})`;
  return sql(
    `CASE WHEN ${a} <> ${b} AND ${a} < ${b} AND ${ends[0]} IS NULL OR ${b} < ${a} AND ${ends[1]} IS NULL THEN NULL ELSE ${test} END`,
    ...periods.flat(),
  );
}

export const TIME_RULES: Rules = {
  ...unchanged('age date_add isfinite make_date make_time make_timestamp make_timestamptz now transaction_timestamp'),
  extract,
  timezone({ args: [zone, value], ...rest }) {
    const offset = fixedOffset(textOf(zone) ?? '');
    return value && offset ? { ...rest, args: [text(`GMT${offset}`), value] } : undefined;
  },
  date_part: datePart,
  date_trunc: dateTrunc,
  date_bin: dateBin,
  current_timestamp: byCount({ 1: 'make_timestamptz(round(epoch_us(now()), $1 - 6))' }),
  make_interval: makeInterval,
  justify_hours: byCount({
    1: `to_months(CAST(${MONTHS} AS INTEGER)) + ${justified(`${DAYS} * ${DAY} + ${CLOCK}`, false)}`,
  }),
  justify_days: byCount({ 1: `${justified(`(${MONTHS} * 30 + ${DAYS}) * ${DAY}`, true)} + to_microseconds(${CLOCK})` }),
  justify_interval: byCount({ 1: justified('epoch_us($1)', true) }),
  pg_sleep: byCount({ 1: "coalesce(CAST(sleep_ms(CAST(CAST($1 AS DOUBLE) * 1000 AS BIGINT)) AS VARCHAR), '')" }),
};
