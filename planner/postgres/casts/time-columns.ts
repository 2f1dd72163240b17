/**
 * Casts non-constant text to a date, a time or an interval. DuckDB's cast handles the spellings that it reads as
 * Postgres does. Other usual spellings are parsed here, and the rest are refused. The checks are regular expressions
 * because each is only one node to plan.
 */

import { displayType } from '../../../parser/syntax/types.ts';
import type { Cast, Expr } from '../../../parser/tree/query.ts';
import { failureOfType, given, rarely, sql } from '../../expressions/template.ts';
import { UNITS, type UnitName } from '../time-input/interval-input.ts';
import { MONTHS, SECOND, WEEKDAYS } from '../time-input/time-fields.ts';
import { commonSpellings, TIME_TYPES } from '../time-input/time-literals.ts';
import { ABBREVIATIONS, abbreviatedZone } from '../time-input/zones.ts';

type RegexReplacement = readonly [from: string, to: string];

function names(list: readonly string[]): string {
  return list.map((name) => `${name.slice(0, 3)}(?:${name.slice(3)})?`).join('|');
}

function replaced(text: string, replacements: readonly RegexReplacement[]): string {
  return replacements.reduce((inner, [from, to]) => `regexp_replace(${inner}, '${from}', '${to}', 'g')`, text);
}

const MONTH = `(?:0?[1-9]|1[0-2]|${names(MONTHS)})`;
/** strptime takes 69 for 1969, and Postgres for 2069. */
const YEAR = String.raw`(?:[1-9]\d{3}|[0-57-9]\d|6[0-8])`;
const ISO_DATE = String.raw`(?:[1-9]\d{3,6}|0[1-9]\d\d|00[1-9]\d|000[1-9])(?:-\d\d?-|/\d\d?/)\d\d?`;
const OTHER_DATE = [
  String.raw`[1-9]\d{3}[-/. ]${MONTH}[-/. ]\d\d?`,
  String.raw`${MONTH}[-/. ]\d\d?(?:[-/.]|,? +)${YEAR}`,
  String.raw`\d\d?[-/ ](?:${names(MONTHS)})(?:[-/]|,? +)${YEAR}`,
].join('|');
const DATE_FORMATS = ['%m', '%b', '%B'].flatMap((month) => [
  ...['%y', '%Y'].flatMap((year) => [`${month} %d ${year}`, ...(month === '%m' ? [] : [`%d ${month} ${year}`])]),
  `%Y ${month} %d`,
]);
const CLOCK = String.raw`(<clock>(?:[01]?\d|2[0-3]):[0-5]?\d(?::[0-5]?\d)?|24:00(?::00)?)(<fraction>\.\d+)?(?: *(<half>[ap])m\b)?`;
const OFFSET = String.raw`(<offset>[+-](?:0\d|1[0-5])(?::[0-5]\d){0,2})`;
const UNPACKINGS: readonly RegexReplacement[] = [
  [String.raw`^(\d{4})(\d\d)(\d\d)($|[ t])`, String.raw`\1-\2-\3\4`],
  [String.raw`(^|[ t])(\d\d)(\d\d)(\d\d)($|[ .z+]|-\d+$)`, String.raw`\1\2:\3:\4\5`],
  [String.raw`(:[\d.]+ *[+-]\d\d)(\d\d)\b`, String.raw`\1:\2`],
  [String.raw`(:[\d.]+ *[+-])(\d)\b`, String.raw`\10\2`],
];
/** Matches text that fits the patterns here, but that Postgres refuses or reads differently. */
const UNREAD = [
  '^$|[ap]m-',
  String.raw`[a-z]{3}[-/.][-/.\d]+t\d`,
  String.raw`(^|[ t])(\d+:\d+\.|24:00:00\.0*[1-9]|(1[3-9]|2\d):[\d:.]+ *[ap]m\b)`,
].join('|');

function found(name: string): string {
  return `struct_extract(found, '${name}')`;
}

const SINCE_MIDNIGHT = `(CAST(coalesce(nullif(${found('clock')}, ''), '0:00') AS INTERVAL)
  + to_microseconds(CAST(CAST('0' || ${found('fraction')} AS DOUBLE) * ${SECOND} AS BIGINT))
  + to_hours(CASE ${found('half')} || (${found('clock')} LIKE '12:%') WHEN 'atrue' THEN -12 WHEN 'pfalse' THEN 12 ELSE 0 END))`;

/** The groups of `shape` are written `(<name>...)`, and `value` reads what they found. NULL if the text does not fit. */
function scanned(shape: string, value: string): string {
  const groups = ['all', ...[...shape.matchAll(/\(<(\w+)>/g)].map(([, name]) => name)];
  const text = replaced("lower(trim($1, E' \\t\\r\\n'))", UNPACKINGS);
  const parts = `regexp_extract(${text}, '^(${shape.replace(/\(<\w+>/g, '(')})$', ['${groups.join("', '")}'])`;
  return given('found', parts, `CASE WHEN NOT regexp_matches(${found('all')}, '${UNREAD}') THEN ${value} END`);
}

function instant(type: string): string {
  const time = `(?:(?:t|,? +)${CLOCK}(?: *(?:${OFFSET}|(<zone>${ABBREVIATIONS.join('|')}|[a-z]+/[-+\\w/]+)))?)?`;
  const shape = `(?:(?:${names(WEEKDAYS)}),? +)?(?:(<iso>${ISO_DATE})|(<other>${OTHER_DATE}))${time}(?: +(<era>bc)| +ad)?`;
  // Where no other format fits, strptime takes a day for a year of two digits. Such a year is refused below.
  const other = `try_strptime(regexp_replace(${found('other')}, '[-/., ]+', ' ', 'g'), ['${DATE_FORMATS.join("', '")}'])`;
  const date = `CASE WHEN ${found('iso')} <> '' THEN CAST(${found('iso')} || replace(${found('era')}, 'bc', ' (BC)') AS DATE) WHEN ${found('era')} = ''
    THEN nullif(greatest(CAST(${other} AS DATE), '0999-12-31'), '0999-12-31') END`;
  if (type !== 'TIMESTAMPTZ') return scanned(shape, type === 'DATE' ? date : `${date} + ${SINCE_MIDNIGHT}`);
  const zone = `CASE WHEN ${found('offset')} <> '' THEN 'GMT' || ${found('offset')} WHEN ${found('zone')} = '' THEN strftime(to_timestamp(0), '%Z')
    ELSE coalesce(${abbreviatedZone(found('zone'))}, ${found('zone')}) END`;
  return scanned(shape, `timezone(${zone}, ${date} + ${SINCE_MIDNIGHT})`);
}

function timeOfDay(type: string): string {
  const shape = `${CLOCK}(?: *(?:${OFFSET}|(<zone>${ABBREVIATIONS.join('|')})))?`;
  const clock = `CAST(${SINCE_MIDNIGHT} AS VARCHAR)`;
  if (type === 'TIME') return scanned(String.raw`(?:\d{4}-\d\d-\d\d )?${shape}`, `CAST(${clock} AS TIME)`);
  const offset = `coalesce(substr(${abbreviatedZone(found('zone'))}, 4), ${found('offset')})`;
  return scanned(shape, `CAST(${clock} || ${offset} AS TIMETZ)`);
}

/** These replacements add units where there are none or only ISO 8601's letters, and move `h:m:s` to the end. */
const INTERVAL_RESPELLINGS: readonly RegexReplacement[] = [
  [String.raw`^P((?:-?[\d.]+[YMWD])*-?[\d.]+)M`, String.raw`P\1mon`],
  [String.raw`^P([^T]*)T?|^\s*@? *|\s+$`, String.raw`\1`],
  [String.raw`(^| )\+`, String.raw`\1`],
  [String.raw`([YWDHM]|mon|[dh])(-?\d)`, String.raw`\1 \2`],
  [String.raw`^(-?\d+:[\d:.]+) ((?:-?\d+ *[a-z]+ ?)+)$`, String.raw`\2 \1`],
  [String.raw`^(-?[\d.]+)$`, String.raw`\1 s`],
  [String.raw`^(-?)(\d+)-(\d|1[01])( |$)`, String.raw`\1\2 y \1\3 mon\4`],
  [String.raw`(^| )(-?\d+) (-?\d+:)`, String.raw`\1\2 d \3`],
];

/** Reads an interval, largest unit first. DuckDB keeps six decimals, and rounds those of large units differently. */
function interval(): string {
  const part = (name: UnitName, decimals: string): string =>
    String.raw`(?:-?\d+(?:\.${decimals})? *(?:${UNITS[name].spellings.join('|')})(?: +|$))?`;
  const decimals = String.raw`\d{1,6}`;
  const large = (['year', 'month', 'week'] as const).map((name) => part(name, '(?:0|5|25|75)0*'));
  const small = (['hour', 'minute'] as const).map((name) => part(name, decimals));
  const tiny = (['second', 'millisecond', 'microsecond'] as const).map((name) => part(name, '0+'));
  const clock = String.raw`-?\d+:[0-5]?\d(?::[0-5]?\d(?:\.\d{1,6})?)?`;
  const shape = `^${large.join('')}${part('day', decimals)}(?:${small.join('')}(?:${part('second', decimals)}|${tiny.join('')})(?:ago)?|${clock})$`;
  const single = String.raw`-?\d{1,6}\.(?:\d+ (?:day|hour|minute|second|millisecond)|\d{1,4} (?:month|week))s?`;
  return `CASE WHEN regexp_full_match($1, '${single}') THEN CAST('1 ' || split_part($1, ' ', 2) AS INTERVAL) * CAST(split_part($1, ' ', 1) AS DOUBLE)
    ELSE TRY_CAST(nullif(regexp_extract(lower(${replaced('$1', INTERVAL_RESPELLINGS)}), '${shape}'), '') AS INTERVAL) END`;
}

/** CASE branches for near-ISO timestamps. DuckDB truncates nanoseconds, and accepts no space before an offset. */
function quickInstants(type: string, cast: (text: string) => string): string {
  const start = String.raw`[1-9]\d{3}-\d\d-\d\d[ T](?:[01]\d|2[0-3]):\d\d:[0-5]\d`;
  const zone = String.raw`(?:Z| UTC| ?[+-](?:0\d|1[0-5])(?::?[0-5]\d)?)?`;
  const closed = cast(String.raw`regexp_replace(trim($1), ' ([+-])', '\1')`);
  const rounded = String.raw`WHEN regexp_full_match($1, '${start}\.\d{6}(?:[6-9]|5\d?\d?[1-9])\d*${zone}') THEN ${closed} + to_microseconds(1)`;
  return String.raw`WHEN regexp_full_match($1, '${start}(?:\.\d{1,6}|\.\d{6}[0-4]\d*)?${zone}|(?i: *(?:-?infinity|epoch) *)') THEN ${closed}
    ${type === 'DATE' ? '' : rounded}`;
}

function template(type: string, orNull: boolean): string {
  const cast = (text: string): string => `${orNull ? 'TRY_CAST' : 'CAST'}(${text} AS ${type})`;
  const isInstant = /^(DATE|TIMESTAMP)/.test(type);
  // LIKE takes a third of the time of a regular expression.
  const isPlain = isInstant ? "$1 >= '1' AND ($1 LIKE '____-__-__' OR $1 LIKE '____-__-_____:__:__') OR" : '';
  const slow = isInstant ? instant(type) : type === 'INTERVAL' ? interval() : timeOfDay(type);
  const message = `'invalid input syntax for type ${displayType(type)}: "' || $1 || '"'`;
  const rest = orNull
    ? `TRY(${slow})`
    : `coalesce(${slow}, ${failureOfType('invalid_datetime_format', message, type)})`;
  const other = isInstant ? `CASE ${quickInstants(type, cast)} ELSE ${rest} END` : rest;
  return `CASE WHEN ${isPlain} regexp_full_match($1, '${commonSpellings(type)}') THEN ${cast('$1')}
    WHEN $1 IS NOT NULL THEN ${rarely(other, type)} END`;
}

const TEMPLATES = new Map(TIME_TYPES.map((type) => [type, [template(type, false), template(type, true)]]));

/** Casts text to a time type. Undefined for a type that Postgres lacks. */
export function timeFromText(value: Expr, { type, orNull = false }: Cast): Promise<Expr> | undefined {
  const reader = TEMPLATES.get(type)?.[Number(orNull)];
  return reader === undefined ? undefined : sql(reader, value);
}
