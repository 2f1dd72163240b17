/**
 * Text that is not a constant, as a date, a time or an interval. DuckDB's own cast takes the rows that it reads as
 * Postgres does. A regular expression reads the other usual spellings, and the rest are refused.
 */
import type { Cast, Expr } from '../../parser/query.ts';
import { displayType } from '../../parser/types.ts';
import { UNITS, type UnitName } from './interval-input.ts';
import { failureOfType, given, sql } from './template.ts';
import { DAY, HOUR, MINUTE, MONTHS, SECOND, WEEKDAYS } from './time-fields.ts';
import { commonSpellings } from './time-literals.ts';
import { computedZone, OFFSETS } from './zones.ts';

/** A regular expression whose groups are written `(<name>...)`, and template text for a value from what they found. */
type Reader = readonly [shape: string, value: string];

const named = (names: readonly string[]): string =>
  names.map((name) => `${name.slice(0, 3)}(?:${name.slice(3)})?`).join('|');
const MONTH = named(MONTHS);
const DATES = [
  String.raw`(<y0>\d{3,7})[-/. ](<m0>\d\d?|${MONTH})[-/. ](<d0>\d\d?)`,
  String.raw`(<m1>\d\d?|${MONTH})[-/. ](<d1>\d\d?)(?:[-/.]|,? +)(<y1>\d{1,5})`,
  String.raw`(<d2>\d\d?)[-/ ](<m2>${MONTH})(?:[-/]|,? +)(<y2>\d{1,5})`,
  String.raw`(<y3>\d{4}|\d\d)(<m3>\d\d)(<d3>\d\d)`,
];
const CLOCK = String.raw`(?:(<hour>\d\d?):(<minute>[0-5]?\d)(?::(<second>[0-5]?\d|60)(<fraction>\.\d+)?)?|(<packed>\d\d[0-5]\d[0-5]\d))(?: *(<half>[ap])m\b)?`;
const OFFSET = String.raw`(<sign>[+-])(<east>0?\d|1[0-5])(?::?(<east1>[0-5]\d)(?::(<east2>[0-5]\d))?)?`;
const ZONE = String.raw`(?: *(?:${OFFSET}|(<zone>[a-z][-+\w/:]*)))??`;
/** No match at all, and the two that Postgres would part elsewhere: `5-mar-2024t10:00` and `100000-03:30`. */
const UNREAD = String.raw`^\D*$|[a-z]{3}[-/.][-/.\d]+t\d|(^|[ t])\d{6}-\d+:`;

function found(name: string): string {
  return `struct_extract(found, '${name}')`;
}

function count(name: string): string {
  return `CAST('0' || ${found(name)} AS BIGINT)`;
}

/** Only one of the forms of a date has matched, so the groups of the others are empty. */
function either(letter: string): string {
  return `concat(${DATES.map((_, i) => found(letter + i)).join(', ')})`;
}

const YEAR = `CAST(${either('y')} AS INTEGER)`;
const DATE = `make_date(CASE WHEN ${found('era')} = 'bc' THEN 1 - nullif(${YEAR}, 0) WHEN length(${either('y')}) > 2 THEN nullif(${YEAR}, 0)
    ELSE (${YEAR} + 30) % 100 + 1970 END,
  coalesce(TRY_CAST(${either('m')} AS INTEGER), instr('${MONTHS.map((name) => `  ${name.slice(0, 3)}`).join('')}', left(${either('m')}, 3)) // 5 + 1),
  CAST(${either('d')} AS INTEGER))`;
const HOURS = `(${count('hour')} + ${count('packed')} // 10000)`;
const MICROS = `CASE WHEN ${found('half')} = '' THEN ${HOURS} WHEN ${HOURS} <= 12
    THEN ${HOURS} % 12 + CASE WHEN ${found('half')} = 'p' THEN 12 ELSE 0 END END * ${HOUR}
  + (${count('minute')} + ${count('packed')} // 100 % 100) * ${MINUTE} + (${count('second')} + ${count('packed')} % 100) * ${SECOND}
  + CAST(CAST('0' || ${found('fraction')} AS DOUBLE) * ${SECOND} AS BIGINT)`;
/** NULL for a time past midnight. */
const TIME = `nullif(least(coalesce(${MICROS}, ${DAY + 1}), ${DAY + 1}), ${DAY + 1})`;
const EAST = `(${count('east')} * 3600 + ${count('east1')} * 60 + ${count('east2')}) * CAST(${found('sign')} || '1' AS INTEGER)`;

function instantReader(type: string): Reader {
  const shape = `(?:(?:${named(WEEKDAYS)}),? +)?(?:${DATES.join('|')})(?:(?:t|,? +)${CLOCK}${ZONE})?(?: +\\(?(<era>bc|ad)\\)?)?`;
  const zone = computedZone(found('zone'), 'moment');
  const value =
    type === 'TIMESTAMPTZ'
      ? `CASE WHEN ${found('zone')} <> '' THEN timezone(${zone}, moment) WHEN ${found('sign')} = '' THEN CAST(moment AS TIMESTAMPTZ)
          ELSE make_timestamptz(epoch_us(moment) - ${EAST} * ${SECOND}) END`
      : `CASE WHEN ${found('zone')} = '' OR ${zone} IS NOT NULL THEN moment END`;
  const local = type === 'DATE' ? `CASE WHEN ${TIME} >= 0 THEN ${DATE} END` : `${DATE} + to_microseconds(${TIME})`;
  return [shape, given('moment', local, value)];
}

function clockReader(type: string): Reader {
  const time = `CAST(CAST(to_microseconds(${TIME}) AS VARCHAR) AS TIME)`;
  const offset = `CASE WHEN ${found('sign')} <> '' THEN printf('%s%02d:%02d:%02d', ${found('sign')}, ${count('east')}, ${count('east1')}, ${count('east2')})
    WHEN ${found('zone')} IN ('z', 'utc', 'gmt') THEN '+00' WHEN ${found('zone')} = '' THEN '' ELSE substr(${computedZone(found('zone'), 'NULL::DATE')}, 4) END`;
  const shape = `${type === 'TIME' ? String.raw`(?:\d{4}-\d\d-\d\d )?` : ''}${CLOCK}(?: *(?:${OFFSET}|(<zone>z|utc|gmt|${[...OFFSETS.keys()].join('|')})))?`;
  return [shape, type === 'TIME' ? time : `CAST(CAST(${time} AS VARCHAR) || ${offset} AS TIMETZ)`];
}

/** The units come from the largest to the smallest. A clock, or a number of seconds with no unit, may end them. */
function intervalReader(): Reader {
  const amount = String.raw`[+-]?(?:\d+(?:\.\d+)?)`;
  const part = (name: UnitName): string =>
    `(?:(<${name}>${amount}) *(?:${UNITS[name].spellings.join('|')}),?(?: +|$))?`;
  const large = ['year', 'month', 'week', 'day'] as const;
  const small = ['hour', 'minute', 'second', 'millisecond', 'microsecond'] as const;
  const clock = String.raw`(<sign>[+-]?)(<hours>\d+):(<minutes>[0-5]?\d)(?::(<seconds>[0-5]?\d(?:\.\d+)?))? *`;
  const shape = `(?:@ *)?${large.map(part).join('')}(?:${small.map(part).join('')}|${clock})(<ago>ago)?`;
  const exact = (name: string): string => `coalesce(CAST(nullif(${found(name)}, '') AS DECIMAL(36,18)), 0)`;
  const whole = (name: string): string => `CAST(trunc(${exact(name)}) AS BIGINT)`;
  const fraction = (name: string, size: number): string => `CAST(${exact(name)} % 1 AS DOUBLE) * ${size}`;
  const micros = (name: string, size: number): string =>
    `${whole(name)} * ${size} + CAST(${fraction(name, size)} AS BIGINT)`;
  const spilled = [fraction('month', 30), fraction('week', 7), fraction('day', 1)];
  const months = `${micros('year', 12)} + ${whole('month')}`;
  const days = [`${whole('week')} * 7`, whole('day'), ...spilled.map((each) => `trunc(${each})`)].join(' + ');
  const rest = [
    ...spilled.map((each) => `CAST(${each} % 1 * ${DAY} AS BIGINT)`),
    ...small.map((name) => micros(name, UNITS[name].size)),
    `(${count('hours')} * ${HOUR} + ${count('minutes')} * ${MINUTE} + ${micros('seconds', SECOND)}) * CAST(${found('sign')} || '1' AS INTEGER)`,
  ].join(' + ');
  const sum = `to_months(CAST(${months} AS INTEGER)) + to_days(CAST(${days} AS INTEGER)) + to_microseconds(${rest})`;
  return [shape, `(${sum}) * CASE WHEN ${found('ago')} = '' THEN 1 ELSE -1 END`];
}

/** Gives units to the forms that have none, or only ISO 8601's letters, and moves a clock to the end. */
const INTERVAL_RESPELLINGS = [
  [String.raw`^P((?:-?[\d.]+[YMWD])*-?[\d.]+)M`, String.raw`P\1mon`],
  ['^P([^T]*)T?(.*)', String.raw`\1\2`],
  [String.raw`([YWDHM]|mon|[dh])(-?\d)`, String.raw`\1 \2`],
  [String.raw`^([+-]?\d+:[\d:.]+) ((?:[+-]?\d+ *[a-z]+ ?)+)$`, String.raw`\2 \1`],
  [String.raw`^([+-]?[\d.]+)$`, String.raw`\1 s`],
  [String.raw`^(-?)(\d+)-(\d|1[01])( |$)`, String.raw`\1\2 y \1\3 mon\4`],
  [String.raw`(^| )([+-]?\d+) ([+-]?\d+:)`, String.raw`\1\2 d \3`],
];

/** The branches for timestamps that need little or no help. DuckDB cuts nanoseconds, and takes no space before an offset. */
function quickInstants(type: string, common: string, cast: (text: string) => string): string {
  const start = String.raw`[1-9]\d{3}-\d\d-\d\d[ T](?:[01]\d|2[0-3]):\d\d:[0-5]\d`;
  const zone = String.raw`(?:Z| UTC| ?[+-](?:0\d|1[0-5])(?::?[0-5]\d)?)?`;
  const closed = cast("replace(replace(replace($1, ' UTC', 'Z'), ' +', '+'), ' -', '-')");
  const roundedUp = type === 'DATE' ? closed : `${closed} + to_microseconds(1)`;
  // LIKE takes a third of the time of a regular expression.
  return String.raw`WHEN $1 >= '1' AND ($1 LIKE '____-__-__' OR $1 LIKE '____-__-_____:__:__') THEN ${cast('$1')} ${common}
    WHEN regexp_full_match($1, '${start}(?:\.\d{1,6}|\.\d{6}[0-4]\d*)?${zone}') THEN ${closed}
    WHEN regexp_full_match($1, '${start}\.\d{6}(?:[6-9]|5\d?\d?[1-9])\d*${zone}') THEN ${roundedUp}
    WHEN regexp_full_match($1, '(?i) *(-?infinity|epoch) *') THEN ${cast('trim($1)')}`;
}

function template(type: string, orNull: boolean): string {
  const [shape, value] =
    type === 'INTERVAL'
      ? intervalReader()
      : type === 'TIME' || type === 'TIMETZ'
        ? clockReader(type)
        : instantReader(type);
  const names = ['all', ...[...shape.matchAll(/\(<(\w+)>/g)].map(([, name]) => name)];
  const spelled = (type === 'INTERVAL' ? INTERVAL_RESPELLINGS : []).reduce(
    (inner, [from, to]) => `regexp_replace(${inner}, '${from}', '${to}', 'g')`,
    "trim($1, E' \\t\\r\\n')",
  );
  const groups = `regexp_extract(lower(${spelled}), '^(${shape.replace(/\(<\w+>/g, '(')})$', ['${names.join("', '")}'])`;
  const read = given('found', groups, `CASE WHEN NOT regexp_matches(${found('all')}, '${UNREAD}') THEN ${value} END`);
  const message = `'invalid input syntax for type ${displayType(type)}: "' || $1 || '"'`;
  const cast = (text: string): string => `${orNull ? 'TRY_CAST' : 'CAST'}(${text} AS ${type})`;
  const common = `WHEN regexp_full_match($1, '${commonSpellings(type)}') THEN ${cast('$1')}`;
  const quick = type === 'DATE' || type.startsWith('TIMESTAMP') ? quickInstants(type, common, cast) : common;
  const rest = orNull
    ? `TRY(${read})`
    : `coalesce(${read}, ${failureOfType('invalid_datetime_format', message, type)})`;
  return `CASE ${quick} WHEN $1 IS NOT NULL THEN ${rest} END`;
}

const TEMPLATES = new Map(
  ['DATE', 'TIME', 'TIMETZ', 'TIMESTAMP', 'TIMESTAMPTZ', 'INTERVAL'].map((type) => [
    type,
    [template(type, false), template(type, true)],
  ]),
);

/** Undefined for a type that Postgres lacks. */
export function timeFromText(value: Expr, { type, orNull = false }: Cast): Promise<Expr> | undefined {
  const reader = TEMPLATES.get(type)?.[Number(orNull)];
  return reader === undefined ? undefined : sql(reader, value);
}
