/** The functions that make dates and times or convert their zones, and the table of all time functions. */
import { call, cast } from '../../../parser/tree/build.ts';
import type { Expr } from '../../../parser/tree/query.ts';
import {
  byCount,
  numberOf,
  type Rule,
  type Rules,
  sql,
  textOf,
  unchanged,
  unless,
} from '../../expressions/template.ts';
import { typedAs } from '../casts/casts.ts';
import { restricted, timeCast } from '../casts/time-casts.ts';
import { DAY, HOUR, MICROS_TO_2000, MINUTE, SECOND } from '../time-input/time-fields.ts';
import { zoneOf } from '../time-input/zones.ts';
import { DAYS, JUSTIFICATIONS, MONTHS, makeInterval } from '../values/intervals.ts';
import { ARITHMETIC_RULES, asType } from './time-arithmetic.ts';
import { PART_RULES } from './time-parts.ts';

/** Postgres has no year 0, and its year -1 is 1 BC. */
const DATE = unless(
  '$1 = 0',
  'datetime_field_overflow',
  "'date field value out of range: there is no year 0'",
  'make_date(CAST($1 AS INTEGER) + CAST(CAST($1 AS INTEGER) < 0 AS INTEGER), CAST($2 AS INTEGER), CAST($3 AS INTEGER))',
);

/** Template text for the time since midnight, from three arguments that start at `$first`. */
function sinceMidnight(first: number): string {
  const [hour, minute] = [first, first + 1].map((n) => `CAST($${n} AS BIGINT)`);
  const seconds = `CAST(CAST($${first + 2} AS DOUBLE) * ${SECOND} AS BIGINT)`;
  const micros = `${hour} * ${HOUR} + ${minute} * ${MINUTE} + ${seconds}`;
  const fault = `${hour} < 0 OR ${minute} NOT BETWEEN 0 AND 59 OR ${seconds} NOT BETWEEN 0 AND ${MINUTE} OR ${micros} > ${DAY}`;
  return unless(fault, 'datetime_field_overflow', "'time field value out of range'", `to_microseconds(${micros})`);
}

const TIMESTAMP = `${DATE} + ${sinceMidnight(4)}`;

/** Here, unlike after AT TIME ZONE, a positive offset is east of Greenwich. */
const makeTimestamptz: Rule = ({ args, argNames }) => {
  const zone = args[6];
  if (argNames || args.length < 6 || args.length > 7) return undefined;
  if (!zone) return sql(`CAST(${TIMESTAMP} AS TIMESTAMPTZ)`, ...args);
  const isOffset = /^[+-]/.test(textOf(zone) ?? '+');
  const offset = `CAST(CAST(${TIMESTAMP} AS VARCHAR) || regexp_replace($7, '^(.)(\\d)\\b', '\\10\\2') AS TIMESTAMPTZ)`;
  const named = (): string => `timezone(${zoneOf(zone, '$7', DATE)}, ${TIMESTAMP})`;
  if (textOf(zone) !== undefined) return sql(isOffset ? offset : named(), ...args);
  return sql(`CASE WHEN left($7, 1) IN ('+', '-') THEN ${offset} ELSE ${named()} END`, ...args);
};

function atOffset(type: string): string {
  const offset = "date_trunc('second', $1)";
  const shifted: Readonly<Record<string, string>> = {
    TIMESTAMP: `timezone('UTC', $2 - ${offset})`,
    TIMESTAMPTZ: `timezone('UTC', $2) + ${offset}`,
    TIMETZ: unless(
      'abs(epoch($1)) >= 57600',
      'invalid_parameter_value',
      "'time zone offset out of range'",
      `timezone(${offset}, $2)`,
    ),
  };
  const message = "'an interval that is a time zone must not include months or days'";
  return unless(`${MONTHS} <> 0 OR ${DAYS} <> 0`, 'invalid_parameter_value', message, shifted[type] ?? '');
}

/** AT TIME ZONE. A date is its midnight in the session's zone. */
const timezone: Rule = async ({ args: [zone, value] }, typeOf) => {
  if (!zone || !value) return undefined;
  const from = await typeOf(value);
  const type = /^TIMESTAMP(_|$)/.test(from ?? '')
    ? 'TIMESTAMP'
    : /^TIME(TZ)?$/.test(from ?? '')
      ? 'TIMETZ'
      : 'TIMESTAMPTZ';
  const time = from === type || (from === undefined && value.kind === 'column') ? value : asType(value, type);
  if ((await typeOf(zone)) === 'INTERVAL') return sql(atOffset(type), zone, time);
  return sql(`timezone(${zoneOf(zone, '$1', type === 'TIMETZ' ? 'NULL::DATE' : '$2')}, $2)`, zone, time);
};

/** A rule for current_timestamp(n) and the like, which round the current time to n decimals. */
function clock(name: string, type: string): Rule {
  return ({ args: [digits] }) => {
    const precision = numberOf(digits);
    return precision === undefined || precision < 0 ? undefined : restricted(call(name), type, { precision });
  };
}

/** A type's name, called to cast one argument or to join a date and a time. */
function conversion(type: string): Rule {
  return ({ args: [operand, time, extra], at }, typeOf) => {
    if (!operand || extra || (time && type === 'DATE')) return undefined;
    if (time) return sql(`CAST($1 + $2 AS ${type})`, typedAs(operand, 'DATE'), typedAs(time, 'TIME'));
    return timeCast({ kind: 'cast', operand, type, at }, typeOf);
  };
}

/** to_timestamp of a number of seconds since 1970. */
export function fromEpoch(seconds: Expr): Promise<Expr> {
  const micros = `CAST(($1 - ${MICROS_TO_2000 / SECOND}) * ${SECOND} AS BIGINT) + ${MICROS_TO_2000}`;
  return sql(
    `CASE WHEN isinf($1) THEN CAST(CASE WHEN $1 > 0 THEN 'infinity' ELSE '-infinity' END AS TIMESTAMPTZ) ELSE make_timestamptz(${micros}) END`,
    cast(seconds, 'DOUBLE'),
  );
}

export const TIME_RULES: Rules = {
  ...unchanged('now transaction_timestamp'),
  ...PART_RULES,
  ...ARITHMETIC_RULES,
  ...Object.fromEntries(
    Object.entries(JUSTIFICATIONS).map(([name, template]): [string, Rule] => [
      name,
      ({ args: [value] }) => value && sql(template, asType(value, 'INTERVAL')),
    ]),
  ),
  timezone,
  date: conversion('DATE'),
  timestamptz: conversion('TIMESTAMPTZ'),
  current_timestamp: clock('now', 'TIMESTAMPTZ'),
  localtimestamp: clock('current_localtimestamp', 'TIMESTAMP'),
  current_time: clock('get_current_time', 'TIMETZ'),
  localtime: clock('current_localtime', 'TIME'),
  make_date: byCount({ 3: DATE }),
  make_time: byCount({ 3: `CAST(CAST(${sinceMidnight(1)} AS VARCHAR) AS TIME)` }),
  make_timestamp: byCount({ 6: TIMESTAMP }),
  make_timestamptz: makeTimestamptz,
  make_interval: makeInterval,
  isfinite: async ({ args: [value] }, typeOf) =>
    value && (await typeOf(value)) === 'INTERVAL' ? sql('nullif($1 IS NOT NULL, false)', value) : undefined,
  pg_sleep: byCount({ 1: "coalesce(CAST(sleep_ms(CAST(CAST($1 AS DOUBLE) * 1000 AS BIGINT)) AS VARCHAR), '')" }),
};
