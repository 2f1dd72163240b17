/** Intervals. Their months, days and microseconds are kept apart, as none converts to another. */

import { present, SqlError } from '../../../parser/error.ts';
import { cast, operator, text } from '../../../parser/tree/build.ts';
import type { Call, Expr } from '../../../parser/tree/query.ts';
import { given, sql } from '../../expressions/template.ts';
import { DAY, HOUR, MINUTE } from '../time-input/time-fields.ts';

/** Template text for the three parts of the interval `$1`. */
export const MONTHS = "(date_part('year', $1) * 12 + date_part('month', $1))";
export const DAYS = "date_part('day', $1)";
export const CLOCK = `CAST(date_part('hour', $1) * ${HOUR} + date_part('minute', $1) * ${MINUTE} + date_part('microseconds', $1) AS BIGINT)`;

const PARTS: Readonly<Record<string, string>> = {
  years: 'to_years(CAST($1 AS INTEGER))',
  months: 'to_months(CAST($1 AS INTEGER))',
  weeks: 'to_weeks(CAST($1 AS INTEGER))',
  days: 'to_days(CAST($1 AS INTEGER))',
  hours: 'to_hours(CAST($1 AS BIGINT))',
  mins: 'to_minutes(CAST($1 AS BIGINT))',
  secs: 'to_microseconds(CAST(CAST($1 AS DOUBLE) * 1000000 AS BIGINT))',
};

export function intervalOf(months: string, days: string, micros: string): string {
  return `(to_months(CAST(${months} AS INTEGER)) + to_days(CAST(${days} AS INTEGER)) + to_microseconds(CAST(${micros} AS BIGINT)))`;
}

export async function makeInterval({ args, argNames, at }: Call): Promise<Expr> {
  let sum = cast(text('0 seconds'), 'INTERVAL');
  for (const [i, arg] of args.entries()) {
    const name = argNames?.[i] ?? Object.keys(PARTS)[i] ?? '';
    if (!Object.hasOwn(PARTS, name))
      throw new SqlError('undefined_function', `make_interval takes ${Object.keys(PARTS).join(', ')}`, { at });
    sum = operator('+', sum, await sql(present(PARTS[name]), arg));
  }
  return sum;
}

/** Template text for a count of microseconds, with its whole days taken out. */
export function inDays(micros: string): string {
  return given(
    'total',
    micros,
    `to_days(CAST(total // ${DAY} AS INTEGER)) + to_microseconds(CAST(total % ${DAY} AS BIGINT))`,
  );
}

const TOTAL_DAYS = `(${MONTHS} * 30 + ${DAYS})`;
/** The template of each justify_ function. The parts that a function carries between end up with the same sign. */
export const JUSTIFICATIONS = {
  justify_hours: `to_months(CAST(${MONTHS} AS INTEGER)) + ${inDays(`CAST(${DAYS} AS HUGEINT) * ${DAY} + ${CLOCK}`)}`,
  justify_days: intervalOf(`${TOTAL_DAYS} // 30`, `${TOTAL_DAYS} % 30`, CLOCK),
  justify_interval: given(
    'total',
    `CAST(${TOTAL_DAYS} AS HUGEINT) * ${DAY} + ${CLOCK}`,
    intervalOf(`total // ${DAY * 30}`, `total // ${DAY} % 30`, `total % ${DAY}`),
  ),
};

/** Sums intervals part by part, as DuckDB has no such aggregate. */
export function intervalSum(expr: Call): Promise<Expr> {
  const total = (part: string): string => `list_sum(list_transform($1, lambda span: ${part.replaceAll('$1', 'span')}))`;
  return sql(intervalOf(total(MONTHS), total(DAYS), total(CLOCK)), { ...expr, name: 'array_agg' });
}
