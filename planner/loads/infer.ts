/** Infers columns from input. A type is chosen only if every value in the sample converts to it and back. */

import type { TypedColumn } from '../../parser/query.ts';
import { quoteText } from '../../parser/quote.ts';
import type { Steps } from '../steps.ts';

const SAMPLE_RECORDS = 1_000_000;
export const MAX_INFERRED_COLUMNS = 1000;

/** A query of `field`, `place`, `text` and `kind` for a CSV scan whose columns are `f0`, `f1`, ... */
export function csvValues(scan: string, names: readonly string[]): string {
  const width = names.length;
  const cells = Array.from({ length: width }, (_, i) => `nullif(trim(f${i}), '')`).join(', ');
  return `SELECT unnest([${names.map(quoteText).join(', ')}]) AS field, unnest(range(${width})) AS place, unnest([${cells}]) AS text, 'CSV' AS kind FROM (FROM ${scan} LIMIT ${SAMPLE_RECORDS})`;
}

/** The same for a query of `json`. */
export function jsonValues(source: string, wasCsv: boolean): string {
  return `SELECT field, place, json_extract_string(value, '$') AS text, ${wasCsv ? "'CSV'" : 'json_type(value)'} AS kind FROM (
    SELECT unnest(json_keys(json)) AS field, unnest(range(len(json_keys(json)))) AS place, unnest(json_extract(json, '$.*')) AS value
    FROM (FROM (${source}) WHERE TRY(json_type(json)) = 'OBJECT' LIMIT ${SAMPLE_RECORDS}))`;
}

/** The narrowest type that holds each value. Digits with a leading zero are a code, and stay text. */
const TYPE_OF_VALUE = `CASE WHEN text IS NULL THEN NULL
  WHEN kind IN ('OBJECT', 'ARRAY') THEN 'JSON'
  WHEN kind = 'BOOLEAN' OR kind = 'CSV' AND lower(text) IN ('true', 'false') THEN 'BOOLEAN'
  WHEN kind <> 'VARCHAR' AND regexp_full_match(text, '-?(?:0|[1-9]\\d*)') THEN
    CASE WHEN strlen(text) <= 15 THEN 'BIGINT' WHEN TRY_CAST(text AS BIGINT) IS NOT NULL THEN 'LONG' ELSE 'VARCHAR' END
  WHEN kind <> 'VARCHAR' AND regexp_full_match(text, '-?(?:0|[1-9]\\d*)(?:\\.\\d+)?(?:[eE][+-]?\\d\\d?)?') THEN
    CASE WHEN strlen(text) <= 15 OR kind <> 'CSV' OR CAST(CAST(text AS DOUBLE) AS VARCHAR) = text THEN 'DOUBLE' ELSE 'VARCHAR' END
  WHEN regexp_full_match(text, '\\d{4}-\\d\\d-\\d\\d') AND TRY_CAST(text AS DATE) IS NOT NULL THEN 'DATE'
  WHEN regexp_full_match(text, '\\d{4}-\\d\\d-\\d\\d[ T][\\d:]+(?:\\.\\d{1,6})?(?:Z|[+-][\\d:]+)?') AND TRY_CAST(text AS TIMESTAMPTZ) IS NOT NULL THEN
    CASE WHEN regexp_matches(text, ':.*[Z+-]') THEN 'TIMESTAMPTZ' ELSE 'TIMESTAMP' END
  ELSE 'VARCHAR' END`;

/** Each type, with the kinds of value that it holds. LONG is an integer that a double would round. */
const HOLDS: readonly (readonly [string, readonly string[]])[] = [
  ['BOOLEAN', ['BOOLEAN']],
  ['BIGINT', ['BIGINT', 'LONG']],
  ['DOUBLE', ['BIGINT', 'DOUBLE']],
  ['DATE', ['DATE']],
  ['TIMESTAMP', ['DATE', 'TIMESTAMP']],
  ['TIMESTAMPTZ', ['DATE', 'TIMESTAMP', 'TIMESTAMPTZ']],
];

/** A field, and the kinds of value that were seen in it. */
export interface Sighting {
  readonly name: string;
  readonly kinds: readonly string[];
}

export function* sightings(values: string): Steps<Sighting[]> {
  const rows =
    yield `SELECT field, list(type) FILTER (type IS NOT NULL) AS kinds FROM (SELECT field, ${TYPE_OF_VALUE} AS type, max(place) AS place FROM (${values}) GROUP BY 1, 2)
    WHERE field <> '' AND NOT contains(field, chr(0)) GROUP BY field ORDER BY max(place), field LIMIT ${MAX_INFERRED_COLUMNS + 1}`;
  return rows.map((row) => ({ name: String(row.field), kinds: Array.isArray(row.kinds) ? row.kinds.map(String) : [] }));
}

export function inferredColumn({ name, kinds }: Sighting): TypedColumn {
  const [only = 'VARCHAR', other] = new Set(kinds);
  const shared =
    kinds.length > 0 ? HOLDS.find(([, held]) => kinds.every((kind) => held.includes(kind)))?.[0] : undefined;
  return { name, type: shared ?? (other === undefined ? only : kinds.includes('JSON') ? 'JSON' : 'VARCHAR') };
}
