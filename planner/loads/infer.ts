/** Infers columns from input. A type is chosen only if it keeps every value in the sample. */

import { quoteText } from '../../parser/quote.ts';
import { MAX_PRECISION, PLAIN_NUMERIC, wideDecimal } from '../../parser/syntax/types.ts';
import type { Format, InputColumn } from '../../storage/catalog/objects.ts';
import { unmarked } from '../../storage/layout/jsonb.ts';
import { decimals, wholeDigits } from '../expressions/numeral-sql.ts';
import { isLaxJson } from '../postgres/values/json-text.ts';
import type { Steps } from '../relations/steps.ts';
import { DATE_PATTERNS, decimalMarks, hasEvidentDates, showsCommas } from './conventions.ts';
import { hasNanoseconds, isoInstant, localDate, patterned } from './instants.ts';
import { markedNumbers } from './json-numbers.ts';
import { dateNotation, type NotationCounts, numberNotation, pooled } from './notations.ts';
import { isCode, keepsDigits, standardNumber } from './numbers.ts';
import { textList, when } from './text-sql.ts';

const SAMPLE_RECORDS = 1_000_000;
export const MAX_INFERRED_COLUMNS = 1000;

/** A query of `field`, `place`, `text` and `kind` for a CSV scan whose columns are `f0`, `f1`, ... */
export function csvValues(scan: string, names: readonly string[]): string {
  const width = names.length;
  const cells = Array.from({ length: width }, (_, i) => `nullif(trim(f${i}), '')`).join(', ');
  return `SELECT unnest(${textList(names)}) AS field, unnest(range(${width})) AS place, unnest([${cells}]) AS text, 'CSV' AS kind FROM (FROM ${scan} LIMIT ${SAMPLE_RECORDS})`;
}

/** Like `csvValues`, for a query of `json`. */
export function jsonValues(source: string, wasCsv: boolean): string {
  const exact = `list_transform(json_extract_string(${markedNumbers('json', 'false')}, '$.*'), lambda part: ${unmarked('part')})`;
  return `SELECT unnest(json_keys(json)) AS field, unnest(range(len(json_keys(json)))) AS place,
      unnest(coalesce(${exact}, json_extract_string(json, '$.*'))) AS text, ${wasCsv ? "'CSV'" : "unnest(json_type(json, '$.*'))"} AS kind
    FROM (FROM (${source}) WHERE TRY(json_type(json)) = 'OBJECT' LIMIT ${SAMPLE_RECORDS})`;
}

/** Like `csvValues`, for fields that are given by name, with their texts. */
export function listedValues(fields: ReadonlyMap<string, readonly (string | undefined)[]>): string {
  return [...fields]
    .map(
      ([name, texts], i) =>
        `SELECT ${quoteText(name)} AS field, ${i} AS place, unnest(CAST(${textList(texts)} AS VARCHAR[])) AS text, 'CSV' AS kind`,
    )
    .join(' UNION ALL ');
}

/**
 * The narrowest kind of each value. Digits with a leading zero are a code, and stay text. LONG is an integer, and
 * DECIMAL a fraction, that a double would round. A LOCAL kind needs its column's convention to be evident. LAX JSON
 * has a NaN or an Infinity, which a json column would reject.
 */
function kindOfValue({ dateFormat, timestampFormat, decimalMark }: Format): string {
  const matches = (text: string, pattern: string): string => `regexp_full_match(${text}, '${pattern}')`;
  const isNumber = (pattern: string): string =>
    `kind <> 'VARCHAR' AND ${matches('standard', `-?(?:0|[1-9]\\d*)${pattern}`)}`;
  const stated = Object.entries({ DATE: dateFormat, TIMESTAMP: timestampFormat }).map(([type, patterns]) =>
    patterns
      ? `WHEN ${patterned('text', patterns)} IS NOT NULL THEN '${patterns.some((each) => /%z/i.test(each)) ? 'TIMESTAMPTZ' : type}'`
      : '',
  );
  // If a format is stated, a value in any other format would not load.
  const [date, timestamp] = [String(!dateFormat), String(!timestampFormat)];
  const day = '\\d{4}[-/]\\d\\d[-/]\\d\\d';
  return `CASE WHEN text IS NULL THEN NULL
  WHEN kind IN ('OBJECT', 'ARRAY') THEN CASE WHEN ${isLaxJson('text')} THEN 'LAX JSON' ELSE 'JSON' END
  WHEN kind = 'BOOLEAN' OR kind = 'CSV' AND lower(text) IN ('true', 'false') THEN 'BOOLEAN'
  ${stated.join(' ')}
  WHEN ${isNumber('')} THEN CASE WHEN strlen(standard) <= 15 THEN 'BIGINT' WHEN TRY_CAST(standard AS BIGINT) IS NOT NULL THEN 'LONG' ELSE 'VARCHAR' END
  WHEN ${isNumber('(?:\\.\\d+)?(?:[eE][+-]?\\d\\d?)?')} THEN CASE WHEN ${keepsDigits('standard', 'DOUBLE')} THEN 'DOUBLE' ELSE 'DECIMAL' END
  WHEN kind = 'DOUBLE' AND ${isLaxJson('text')} THEN 'LAX JSON'
  WHEN ${matches('text', day)} THEN CASE WHEN ${date} AND TRY_CAST(text AS DATE) IS NOT NULL THEN 'DATE' ELSE 'VARCHAR' END
  WHEN ${matches('text', `${day}[ T][\\d:.]+(?: ?(?:Z|[+-][\\d:]+)| [A-Z]{3,4})?`)} THEN
    CASE WHEN NOT ${timestamp} OR ${hasNanoseconds('text')} OR ${isoInstant('text')} IS NULL THEN 'VARCHAR'
      WHEN regexp_matches(text, ':.*[A-Z+-]') THEN 'TIMESTAMPTZ' ELSE 'TIMESTAMP' END
  WHEN sign IS NULL THEN 'VARCHAR'
  WHEN ${dateNotation('text')} IS NULL THEN CASE WHEN ${!decimalMark} AND strlen(text) <= 15 AND NOT ${isCode('text')} THEN 'LOCAL NUMBER' ELSE 'VARCHAR' END
  WHEN ${localDate('text', { datePatterns: DATE_PATTERNS })} IS NULL THEN 'VARCHAR'
  WHEN contains(text, ':') THEN CASE WHEN ${timestamp} THEN 'LOCAL TIMESTAMP' ELSE 'VARCHAR' END
  WHEN ${date} THEN 'LOCAL DATE' ELSE 'VARCHAR' END`;
}

/** Each type, with the kinds of value that it holds. */
const HOLDS: readonly (readonly [string, readonly string[]])[] = [
  ['BOOLEAN', ['BOOLEAN']],
  ['BIGINT', ['BIGINT', 'LONG']],
  ['DOUBLE', ['BIGINT', 'DOUBLE']],
  ['DECIMAL', ['BIGINT', 'LONG', 'DOUBLE', 'DECIMAL']],
  ['DATE', ['DATE']],
  ['TIMESTAMP', ['DATE', 'TIMESTAMP']],
  ['TIMESTAMPTZ', ['DATE', 'TIMESTAMP', 'TIMESTAMPTZ']],
];

/** A field, and what was seen of its values. */
export interface ObservedField {
  readonly name: string;
  /** The kinds of its values. Typed input has one kind, which is the field's type. */
  readonly kinds: readonly string[];
  readonly signs?: NotationCounts;
  /** The most digits that any of its numbers has before the point, and after it. */
  readonly digits?: readonly [whole: number, scale: number];
}

/** Samples each field's values. Where commas separate fields, "1,2" is probably a list, and is left as text. */
export function* observeFields(values: string, format: Format): Steps<ObservedField[]> {
  const standard = format.decimalMark
    ? standardNumber('text', { decimalMark: format.decimalMark, groupsDigits: true })
    : 'text';
  const number = when(
    "kind = 'CSV'",
    `nullif(${numberNotation('text')}, '${(format.separator ?? ',') === ',' ? 'comma' : ''}')`,
  );
  const sign = String.raw`CASE WHEN NOT regexp_matches(text, '^[+-]?\d+[ ''./,-]|^[a-zA-Z]{3,9} \d') OR regexp_matches(text, '^\d{4}[-/]') THEN NULL
    WHEN regexp_full_match(text, '-?\d+[.,]\d+') THEN ${number} ELSE coalesce(${dateNotation('text')}, ${number}) END`;
  const ofNumbers = (count: string): string => `max(${when("type IN ('BIGINT', 'LONG', 'DOUBLE', 'DECIMAL')", count)})`;
  const rows =
    yield `SELECT field, list(DISTINCT type) FILTER (type IS NOT NULL) AS kinds, list(sign) AS signs, list(n) AS counts, max(whole) AS whole, max(scale) AS scale FROM (
      SELECT field, type, sign, count(*) AS n, max(place) AS place, ${ofNumbers(wholeDigits('standard'))} AS whole, ${ofNumbers(decimals('standard'))} AS scale
      FROM (SELECT *, ${kindOfValue(format)} AS type FROM (SELECT *, ${standard} AS standard, ${sign} AS sign FROM (${values}))) GROUP BY 1, 2, 3)
    WHERE field <> '' AND NOT contains(field, chr(0)) GROUP BY field ORDER BY max(place), field LIMIT ${MAX_INFERRED_COLUMNS + 1}`;
  const list = (value: unknown): unknown[] => (Array.isArray(value) ? value : []);
  return rows.map((row) => ({
    name: String(row.field),
    kinds: list(row.kinds).map(String),
    signs: pooled(list(row.signs).map((each, i) => (each ? { [String(each)]: Number(list(row.counts)[i]) } : {}))),
    digits: [Number(row.whole), Number(row.scale)],
  }));
}

/** A local kind becomes the standard one if the column's values leave one reading. */
function standardKind(kind: string, signs: NotationCounts): string {
  if (!kind.startsWith('LOCAL ')) return kind;
  if (kind !== 'LOCAL NUMBER') return hasEvidentDates(signs) ? kind.slice('LOCAL '.length) : 'VARCHAR';
  const [mark, other] = decimalMarks(signs);
  return mark && !other && (mark === '.' || !signs.unclear || showsCommas(signs)) ? 'DOUBLE' : 'VARCHAR';
}

/** Plain `numeric` if that holds the digits, or else the nearest type that does. */
function decimalType(seen: readonly ObservedField[]): string {
  const [whole = 0, scale = 0] = [0, 1].map((i) => Math.max(0, ...seen.map(({ digits }) => digits?.[i] ?? 0)));
  if (whole + scale > MAX_PRECISION) return 'VARCHAR';
  return wideDecimal(Math.min(MAX_PRECISION - whole, Math.max(scale, PLAIN_NUMERIC.scale)));
}

/** Infers one column from the samples of all fields that share its name. */
export function inferredColumn(name: string, seen: readonly ObservedField[]): InputColumn {
  const signs = pooled(seen.map((each) => each.signs ?? {}));
  const kinds = [...new Set(seen.flatMap((each) => each.kinds.map((kind) => standardKind(kind, signs))))];
  if (kinds.includes('LAX JSON')) return { name, type: 'VARCHAR', inferred: true };
  const [only = 'VARCHAR', other] = kinds;
  const shared =
    kinds.length > 0 ? HOLDS.find(([, held]) => kinds.every((kind) => held.includes(kind)))?.[0] : undefined;
  const type = shared ?? (other === undefined ? only : kinds.includes('JSON') ? 'JSON' : 'VARCHAR');
  return { name, type: type === 'DECIMAL' ? decimalType(seen) : type, inferred: true };
}
