/** extract, date_part and date_trunc. Each has a template for every unit that a type allows. */

import { SqlError } from '../../../parser/error.ts';
import { quoteText } from '../../../parser/quote.ts';
import { displayType } from '../../../parser/syntax/types.ts';
import type { Call, Expr } from '../../../parser/tree/query.ts';
import { isList, type Rule, type Rules, sql, textOf, unless } from '../../expressions/template.ts';
import { castAs } from '../casts/casts.ts';
import { UNITS } from '../time-input/interval-input.ts';
import { DAY, JULIAN_1970, SECOND } from '../time-input/time-fields.ts';
import { zoneOf } from '../time-input/zones.ts';
import { DAYS, intervalOf, MONTHS } from '../values/intervals.ts';

/** By unit, template text over the value `$1`. */
type UnitTemplates = Readonly<Record<string, string>>;

/** Template text for a whole number, and how many of its digits are decimals. */
type ScaledInteger = readonly [count: string, decimals?: number];

const SPELLINGS: Readonly<Record<string, readonly string[]>> = {
  ...Object.fromEntries(Object.entries(UNITS).map(([name, { spellings }]) => [name, spellings])),
  ...Object.fromEntries(
    'epoch,isodow,isoyear,timezone,timezone_hour,timezone_minute,julian j jd,dow dayofweek weekday,doy dayofyear'
      .split(',')
      .map((names) => [names.split(' ')[0], names.split(' ')]),
  ),
  week: [...UNITS.week.spellings, 'weekofyear'],
  day: [...UNITS.day.spellings, 'dayofmonth'],
};
/** The fields that are infinite for an infinite time. The others are NULL. */
const GROWING = ['epoch', 'julian', 'year', 'isoyear', 'decade', 'century', 'millennium'];
const CLOCK_UNITS = ['hour', 'minute', 'second', 'millisecond', 'microsecond'];
/** An interval's year has 365.25 days, of which epoch_us counts 360. */
const REST_OF_YEAR = 5.25 * DAY;

function part(unit: string, value = '$1'): string {
  return `date_part('${unit}', ${value})`;
}

function plain(units: string, value?: string): Record<string, ScaledInteger> {
  return Object.fromEntries(units.split(' ').map((unit) => [unit, [part(unit, value)]]));
}

function floored(count: string, size: number): string {
  return `CAST(floor((${count}) / ${size}) AS BIGINT)`;
}

const CLOCK: Record<string, ScaledInteger> = {
  ...plain('hour minute microsecond'),
  second: [part('microsecond'), 6],
  millisecond: [part('microsecond'), 3],
};
const ZONE: Record<string, ScaledInteger> = {
  ...plain('timezone'),
  timezone_hour: [`${part('timezone')} // 3600`],
  timezone_minute: [`${part('timezone')} // 60 % 60`],
};

/** The calendar fields. Years are read from `local`, because DuckDB's years of a TIMESTAMPTZ have no sign. */
function calendar(local: string): Record<string, ScaledInteger> {
  const year = (unit: string): ScaledInteger => [`${part(unit, local)} - CAST(${part(unit, local)} <= 0 AS INTEGER)`];
  return {
    ...plain('quarter month week day dow isodow doy'),
    ...plain('century millennium', local),
    year: year('year'),
    isoyear: year('isoyear'),
    decade: [floored(part('year', local), 10)],
    epoch: ['epoch_us($1)', 6],
    julian: [`(CAST(epoch_us(${local}) AS HUGEINT) + ${JULIAN_1970} * ${DAY}) * 1000000000000000000 // ${DAY}`, 18],
  };
}

const COUNTS: Readonly<Record<string, Record<string, ScaledInteger>>> = {
  DATE: { ...calendar('$1'), ...plain('epoch julian') },
  TIMESTAMP: { ...calendar('$1'), ...CLOCK },
  TIMESTAMPTZ: { ...calendar('CAST($1 AS TIMESTAMP)'), ...CLOCK, ...ZONE },
  TIME: { ...CLOCK, epoch: ['epoch_us($1)', 6] },
  TIMETZ: { ...CLOCK, ...ZONE, epoch: [`epoch_us(CAST($1 AS TIME)) - ${part('timezone')} * ${SECOND}`, 6] },
  INTERVAL: {
    ...plain('millennium century decade year quarter month day'),
    ...CLOCK,
    epoch: [`epoch_us($1) + ${part('year')} * ${REST_OF_YEAR}`, 6],
  },
};

/** Fills the template for the unit. If that is not a constant, each row chooses. */
function forUnit(
  { name: called, at }: Call,
  templates: UnitTemplates,
  type: string,
  [value, unit, ...more]: readonly [Expr, Expr, ...Expr[]],
): Promise<Expr> {
  const written = textOf(unit)?.toLowerCase();
  if (written === undefined) {
    const spellingsOf = (name: string): string | undefined => SPELLINGS[name]?.map(quoteText).join(', ');
    const choices = Object.entries(templates).map(
      ([name, template]) => `WHEN lower($2) IN (${spellingsOf(name)}) THEN ${template}`,
    );
    const message = `'unit "' || $2 || '" not recognized for type ${displayType(type)}'`;
    const fault = `lower($2) NOT IN (${Object.keys(templates).map(spellingsOf).join(', ')}) AND $1 IS NOT NULL`;
    return sql(
      unless(fault, 'invalid_parameter_value', message, `CASE ${choices.join(' ')} END`),
      value,
      unit,
      ...more,
    );
  }
  const name = Object.keys(SPELLINGS).find((each) => SPELLINGS[each]?.includes(written));
  const template = templates[name ?? ''];
  if (template) return sql(template, value, unit, ...more);
  const isKnown = name !== undefined && (called !== 'date_trunc' || name in UNITS);
  const message = `unit "${written}" not ${isKnown ? 'supported' : 'recognized'} for type ${displayType(type)}`;
  throw new SqlError(isKnown ? 'feature_not_supported' : 'invalid_parameter_value', message, { at });
}

/** The type whose templates apply. A lambda's parameter has no known type, and is taken for a timestamp. */
function kindOf(type: string | undefined): string {
  const kind = type?.replace(/_\w+$/, '') ?? '';
  return Object.hasOwn(COUNTS, kind) ? kind : 'TIMESTAMP';
}

function asNumeric([count, decimals]: ScaledInteger): string {
  if (!decimals) return `CAST(${count} AS DECIMAL(18,0))`;
  const whole = `CAST(${count} AS DECIMAL(${decimals > 6 ? 38 : 37 - decimals},0))`;
  return `CAST(${whole} * CAST('0.${'1'.padStart(decimals, '0')}' AS DECIMAL(${decimals + 1},${decimals})) AS DECIMAL(38,${decimals}))`;
}

function asDouble([count, decimals]: ScaledInteger): string {
  return decimals ? `CAST(${count} AS DOUBLE) / ${10 ** decimals}` : `CAST(${count} AS DOUBLE)`;
}

function fieldTemplates(kind: string, isExact: boolean): UnitTemplates {
  const shown = isExact ? asNumeric : asDouble;
  const noInfinity = "'extract gives a numeric, which cannot be infinite here. date_part gives Infinity'";
  const infinity = "CASE WHEN $1 > '1970-01-01' THEN CAST('Infinity' AS DOUBLE) ELSE CAST('-Infinity' AS DOUBLE) END";
  const counts = COUNTS[kind === 'DATE' && !isExact ? 'TIMESTAMP' : kind] ?? {};
  return Object.fromEntries(
    Object.entries(counts).map(([unit, count]) => {
      if (!GROWING.includes(unit) || !/^(DATE|TIMESTAMP)/.test(kind)) return [unit, shown(count)];
      const any = isExact
        ? unless('isinf($1)', 'feature_not_supported', noInfinity, shown(count))
        : `CASE WHEN isinf($1) THEN ${infinity} ELSE ${shown(count)} END`;
      const common = `WHEN $1 BETWEEN '0002-01-01' AND '9999-01-01' THEN ${shown([part(unit)])}`;
      return [unit, unit === 'year' ? `CASE ${common} ELSE ${any} END` : any];
    }),
  );
}

/** extract gives a numeric, and date_part a double. */
const field: Rule = async (expr, typeOf) => {
  const [unit, value, extra] = expr.args;
  if (!unit || !value || extra || isList(await typeOf(unit))) return undefined;
  const kind = kindOf(await typeOf(value));
  // Only a double can hold what an infinite constant gives.
  const isInfinite = value.kind === 'cast' && /infinity$/.test(textOf(value.operand) ?? '');
  const isExact = expr.name === 'extract' && !isInfinite;
  return forUnit(expr, fieldTemplates(kind, isExact), kind, [value, unit]);
};

/** Postgres's centuries start with their year 1. */
function truncated(unit: string, local: string): string {
  const years = { decade: 10, century: 100, millennium: 1000 }[unit];
  if (!years) return `date_trunc('${unit}', ${local})`;
  const first = unit === 'decade' ? 0 : 1;
  const year = `${floored(`${part('year', local)} - ${first}`, years)} * ${years} + ${first}`;
  return `CASE WHEN isinf(${local}) THEN ${local} ELSE make_timestamp(CAST(${year} AS BIGINT), 1, 1, 0, 0, 0) END`;
}

/** date_trunc in a given zone. Units below a day keep the UTC offset, which matters in a repeated hour. */
function truncatedIn(zone: string, unit: string): string {
  const local = `timezone(${zone}, $1)`;
  if (!CLOCK_UNITS.includes(unit)) return `timezone(${zone}, ${truncated(unit, local)})`;
  return `CASE WHEN isinf(${local}) THEN $1 ELSE $1 - (${local} - ${truncated(unit, local)}) END`;
}

/** date_trunc below a day, in the session's zone. DuckDB's would move the first of two repeated hours to the second. */
function truncatedClock(unit: string, size: number): string {
  const local = size > SECOND ? `(epoch_us($1) + ${part('timezone')} * ${SECOND})` : 'epoch_us($1)';
  const start = `make_timestamptz(CAST(epoch_us($1) - (${local} % ${size} + ${size}) % ${size} AS BIGINT))`;
  return unit === 'microsecond' ? '$1' : `coalesce(${start}, $1)`;
}

function truncations(kind: string, zone: string | undefined): UnitTemplates {
  const template = (unit: string, { part: of, size }: (typeof UNITS)['day']): string => {
    if (zone) return truncatedIn(zone, unit);
    if (kind === 'INTERVAL' && of === 'months') return intervalOf(`${MONTHS} // ${size} * ${size}`, '0', '0');
    if (kind === 'INTERVAL') return of === 'days' ? intervalOf(MONTHS, DAYS, '0') : truncated(unit, '$1');
    if (kind === 'TIMESTAMP') return truncated(unit, '$1');
    if (kind === 'TIMESTAMPTZ' && of === 'micros') return truncatedClock(unit, size);
    const isLocal = size > 12 && of === 'months';
    if (kind === 'TIMESTAMPTZ' && !isLocal) return truncated(unit, '$1');
    return `CAST(${truncated(unit, isLocal ? 'CAST($1 AS TIMESTAMP)' : '$1')} AS TIMESTAMPTZ)`;
  };
  return Object.fromEntries(
    Object.entries(UNITS)
      .filter(([unit]) => unit !== 'week' || kind !== 'INTERVAL')
      .map(([unit, size]) => [unit, template(unit, size)]),
  );
}

const dateTrunc: Rule = async (expr, typeOf) => {
  const [unit, value, zone] = expr.args;
  if (!unit || !value) return undefined;
  if (zone) {
    const moment = castAs(value, 'TIMESTAMPTZ');
    return forUnit(expr, truncations('TIMESTAMPTZ', zoneOf(zone, '$3', '$1')), 'TIMESTAMPTZ', [moment, unit, zone]);
  }
  const kind = kindOf(await typeOf(value));
  if (kind !== 'TIME') return forUnit(expr, truncations(kind, undefined), kind, [value, unit]);
  const sinceMidnight = await sql('to_microseconds(epoch_us($1))', value);
  return forUnit(expr, truncations('INTERVAL', undefined), 'INTERVAL', [sinceMidnight, unit]);
};

export const PART_RULES: Rules = { extract: field, date_part: field, date_trunc: dateTrunc };
