/** Strict conversions of single values from input text. Each gives NULL for text that it would alter, and never fails. */

import { isFloat, isInteger, JSONB, printType, type SqlType } from '../../parser/syntax/types.ts';
import type { Rounding } from '../../parser/tree/query.ts';
import type { Format } from '../../storage/catalog/objects.ts';
import { isLaxJson } from '../postgres/values/json-text.ts';
import { jsonbOfText } from '../postgres/values/jsonb.ts';
import type { ConventionRule } from './conventions.ts';
import { type DateRule, date, hasNanoseconds, instant, patterned } from './instants.ts';
import { type ConventionSlot, isUnclearDate, UNCLEAR_NUMBER } from './notations.ts';
import { isNumeric, type NumberRule, number, standardNumber } from './numbers.ts';
import { isOneOf, looksLike, when } from './text-sql.ts';

/** How one column's text is read. */
export interface Conversion {
  readonly format: Format;
  /** For each slot's key, the rule that its convention adds to the format. */
  readonly rules: Readonly<Record<string, ConventionRule>>;
  /** The key of the slot that is being converted. */
  readonly key: string;
  readonly isInferred: boolean;
  /** The column's own rule for rounding decimals, if it has one. */
  readonly rounds?: Rounding;
}

const TIMESTAMPS = ['TIMESTAMP', 'TIMESTAMP_S', 'TIMESTAMP_MS', 'TIMESTAMPTZ'];

/** The sort of convention that a value of this type may follow, unless an option states it. */
export function slotKind(type: string, format: Format): ConventionSlot['kind'] | undefined {
  if (isNumeric(type))
    return format.type !== 'csv' || format.decimalMark ? undefined : isInteger(type) ? 'integer' : 'fraction';
  if (type === 'DATE') return format.dateFormat ? undefined : 'date';
  if (!TIMESTAMPS.includes(type) || format.timestampFormat) return undefined;
  return format.epochUnit ? 'date' : 'timestamp';
}

function doubtOf({ doubted }: ConventionRule, isUnclear: string): string | undefined {
  return doubted === 'all' ? isUnclear : doubted && `(list_position([${doubted}], part) IS NOT NULL AND ${isUnclear})`;
}

function numberRule(text: string, { format, rules, key }: Conversion): NumberRule {
  if (format.decimalMark) return { decimalMark: format.decimalMark, groupsDigits: true };
  const rule = (format.type === 'csv' && rules[key]) || {};
  return { ...rule, isDoubted: doubtOf(rule, looksLike(text, UNCLEAR_NUMBER)) };
}

function dateRule(text: string, { rules, key, isInferred }: Conversion): DateRule {
  const rule = rules[key] ?? {};
  return { ...rule, isDoubted: doubtOf(rule, isUnclearDate(text)), ...(isInferred && { epochUnit: undefined }) };
}

function timestamp(text: string, type: string, conversion: Conversion): string {
  const zoned = instant(text, conversion.format, dateRule(text, conversion));
  // Converting through microseconds avoids calendar arithmetic. Infinity has no such count, and is cast directly.
  const value =
    type === 'TIMESTAMPTZ'
      ? zoned
      : `TRY_CAST(coalesce(make_timestamp(epoch_us(${zoned})), ${when(`ends_with(${text}, 'infinity')`, `TRY_CAST(${text} AS TIMESTAMP)`)}) AS ${type})`;
  return conversion.isInferred ? when(`NOT ${hasNanoseconds(text)}`, value) : value;
}

/** A plain cast would drop the zone. Zones apply at microsecond precision, so the finer digits are added back. */
function timestampNs(text: string, { format, isInferred }: Conversion): string {
  const zoned = instant(text, { ...format, epochUnit: undefined }, {});
  const rest = String.raw`CAST(rpad(regexp_extract(${text}, ':\d\d\.\d{6}(\d{1,3})', 1), 3, '0') AS BIGINT)`;
  // A stated format may round the nanoseconds, so a text that has any is rejected.
  if (format.timestampFormat) return when(`NOT ${hasNanoseconds(text)}`, `TRY(make_timestamp_ns(epoch_ns(${zoned})))`);
  const value = `CASE WHEN ends_with(${text}, 'infinity') THEN TRY_CAST(${text} AS TIMESTAMP_NS)
    ELSE TRY(make_timestamp_ns(epoch_ns(${zoned}) + ${rest})) END`;
  return isInferred ? when(String.raw`NOT regexp_matches(${text}, '\.\d{9}0*[1-9]')`, value) : value;
}

export function isBareCount(text: string): string {
  return looksLike(text, '[+-]?[\\d.]*[1-9][\\d.]*');
}

/** The cast ignores whatever follows a time of day, even "ago", and takes no plus sign. */
function interval(text: string, { format, isInferred }: Conversion): string {
  const clock = String.raw`\d+:\d\d?(?::\d\d?(?:\.\d${isInferred ? '{1,6}0*' : '+'})?)?`;
  const unsigned = String.raw`regexp_replace(${text}, '(^|[\s@])\+(\d)', '\1\2', 'g')`;
  const withoutAgo = String.raw`regexp_replace(${unsigned}, '(?i)\s+ago\s*$', '')`;
  const clockLast = String.raw`TRY_CAST(regexp_replace(${withoutAgo}, '(-?\d+:[\d:.]+)\s+(\S.*)', ' \2 \1') AS INTERVAL)`;
  // Only Postgres's COPY counts a bare number in seconds.
  return String.raw`CASE WHEN ${looksLike(text, `[^:+]*${clock}`)} THEN TRY_CAST(${text} AS INTERVAL)
    WHEN NOT contains(${text}, ':') THEN ${when(format.postgres ? 'true' : `NOT ${isBareCount(text)}`, `TRY_CAST(${unsigned} AS INTERVAL)`)}
    WHEN ${looksLike(text, String.raw`(?i)[^:]*${clock}(?:\s+[+-]?\d[^:\n]*|\s+ago)?`)}
    THEN TRY(${clockLast} * CASE WHEN regexp_matches(${text}, '(?i)\sago\s*$') THEN -1 ELSE 1 END) END`;
}

export function convertScalar(
  text: string,
  type: Extract<SqlType, { kind: 'scalar' }>,
  conversion: Conversion,
): string {
  const [name, { format, isInferred }] = [printType(type), conversion];
  const plain = `TRY_CAST(${text} AS ${name})`;
  if (isNumeric(name)) return number(standardNumber(text, numberRule(text, conversion)), name, conversion);
  if (TIMESTAMPS.includes(name)) return timestamp(text, name, conversion);
  switch (type.name) {
    case 'VARCHAR': {
      const [length] = type.modifiers;
      if (!length) return type.isPadded ? when(`NOT ends_with(${text}, ' ')`, text) : text;
      const trimmed = `rtrim(${text}, ' ')`;
      return when(`length(${trimmed}) <= ${length}`, type.isPadded ? trimmed : `left(${text}, ${length})`);
    }
    case 'BOOLEAN': {
      const is = (...words: string[]): string =>
        isOneOf(`lower(trim(${text}))`, isInferred ? words.slice(0, 1) : words);
      return `CASE WHEN ${is('true', 't', 'yes', 'y', 'on', '1')} THEN true WHEN ${is('false', 'f', 'no', 'n', 'off', '0')} THEN false END`;
    }
    case 'TIME':
      if (format.timeFormat) return `CAST(CAST(${patterned(text, format.timeFormat)} AS TIMESTAMP) AS TIME)`;
      // The cast would ignore whatever follows, such as PM.
      return `CASE WHEN ${looksLike(text, `\\d\\d?:\\d\\d(?::\\d\\d(?:\\.\\d${isInferred ? '{1,6}0*' : '+'})?)?`)} THEN ${plain}
        ELSE CAST(try_strptime(trim(${text}), ['%I:%M %p', '%I:%M:%S %p']) AS TIME) END`;
    case 'DATE':
      return date(text, format, dateRule(text, conversion));
    case 'TIMESTAMP_NS':
      return timestampNs(text, conversion);
    case 'INTERVAL':
      return interval(text, conversion);
    case 'JSON':
      return when(`NOT ${isLaxJson(text)}`, plain);
    case JSONB:
      return jsonbOfText(when(`NOT ${isLaxJson(text)}`, `TRY_CAST(${text} AS JSON)`));
    case 'BLOB':
      return `CASE WHEN regexp_full_match(${text}, '\\\\x(?:[0-9a-fA-F]{2})*') THEN unhex(substr(${text}, 3)) ELSE encode(${text}) END`;
    default:
      return plain;
  }
}

/**
 * A cheap test that `value`, the engine's own cast of the text, is what the conversion would give. It holds for text in
 * the usual form, which is then spared the patterns.
 */
export function confirmsCast(text: string, value: string, type: string, conversion: Conversion): string | undefined {
  const { format, isInferred } = conversion;
  const printsBack = `CAST(${value} AS VARCHAR) = ${text}`;
  if (isInteger(type) || type === 'BOOLEAN') return printsBack;
  if (isFloat(type)) {
    const { decimalMark, isDoubted } = numberRule(text, conversion);
    if (decimalMark === ',' || isDoubted) return undefined;
    return isInferred ? printsBack : `isfinite(${value}) AND (${value} <> 0 OR strlen(${text}) < 5)`;
  }
  if (type === 'DATE') return format.dateFormat ? undefined : printsBack;
  if ((type !== 'TIMESTAMP' && type !== 'TIMESTAMP_NS') || format.timeZone || format.timestampFormat) return undefined;
  // The cast would drop an offset, or any word after the time, and takes "epoch" for a time.
  const tooFine = `%.${'_'.repeat(type === 'TIMESTAMP' ? 7 : 10)}%`;
  const unusual = ['%-%-%-%', '%+%', '%:% %', ...(isInferred ? [tooFine] : [])];
  return `${value} >= '${type === 'TIMESTAMP' ? 1000 : 1678}-01-01' AND ${text} LIKE '%-%-%' AND ${unusual.map((each) => `${text} NOT LIKE '${each}'`).join(' AND ')}`;
}
