/** Each format as the one shape that the loader takes: a row for each record, with an expression for each field. */
import type { TypedColumn } from '../../parser/query.ts';
import { quoteName, quoteText } from '../../parser/quote.ts';
import { readType } from '../../parser/types.ts';
import type { Column } from '../../storage/objects.ts';
import { jsonPart, jsonPointer } from './conversions.ts';

export interface Field {
  /** Its text, or its value if `typed`. */
  readonly sql: string;
  readonly typed?: boolean;
  /** True for a record that lacks the field, which then takes the column's default. */
  readonly absent?: string;
}

export interface Records {
  readonly query: string;
  /** One for each column to fill; undefined where the input has none. */
  readonly fields: readonly (Field | undefined)[];
  /** The record as text, for a reject. */
  readonly raw: string;
  /** Why the record cannot be read at all, or NULL. */
  readonly fault: string;
}

function isText(type: string): boolean {
  return type.startsWith('VARCHAR');
}

/** `positions` gives, for each of the file's columns, the index of the column that it fills. */
export function csvRecords(
  scan: string,
  positions: readonly (number | undefined)[],
  separator: string,
  columns: readonly Column[],
): Records {
  const special = (f: string): string =>
    `contains(${f}, ${quoteText(separator)}) OR regexp_matches(${f}, '^$|["\\r\\n]')`;
  const cell = (f: string): string =>
    `CASE WHEN ${special(f)} THEN '"' || replace(${f}, '"', '""') || '"' ELSE coalesce(${f}, '') END`;
  return {
    query: `FROM ${scan}`,
    fields: columns.map((column, i) => {
      const name = `f${positions.indexOf(i)}`;
      if (!positions.includes(i)) return undefined;
      return { sql: isText(column.type) ? name : `nullif(${name}, '')` };
    }),
    raw: `concat_ws(${quoteText(separator)}, ${positions.map((_, i) => cell(`f${i}`)).join(', ')})`,
    fault: 'NULL',
  };
}

export function parquetScan(path: string): string {
  return `read_parquet(${quoteText(path)}, hive_partitioning = false)`;
}

/** A value of another type than its column's goes through its text, so that it meets the same strict rules. */
export function parquetRecords(
  path: string,
  found: readonly TypedColumn[],
  positions: readonly (number | undefined)[],
  columns: readonly Column[],
): Records {
  const names = found.map((_, i) => `f${i}`);
  return {
    query: `FROM ${parquetScan(path)} AS file(${names.join(', ')})`,
    fields: columns.map((column, i) => {
      const [source, name] = [found[positions.indexOf(i)], `f${positions.indexOf(i)}`];
      if (!source || source.type === column.type) return source && { sql: name, typed: true };
      if (source.type === 'BLOB' && isText(column.type))
        return { sql: `coalesce(TRY(decode(${name})), CAST(${name} AS VARCHAR))` };
      return { sql: `CAST(${readType(source.type).kind === 'scalar' ? name : `to_json(${name})`} AS VARCHAR)` };
    }),
    raw: `CAST(json_object(${found.map((source, i) => `${quoteText(source.name)}, ${quoteName(`f${i}`)}`).join(', ')}) AS VARCHAR)`,
    fault: 'NULL',
  };
}

/** The spellings of the wanted fields that occur in a batch of JSON. `source` has one column, `json`. */
export function jsonKeysQuery(source: string, names: readonly string[]): string {
  return `SELECT key FROM (SELECT DISTINCT unnest(keys) AS key FROM (SELECT DISTINCT TRY(json_keys(json)) AS keys FROM (${source})))
    WHERE lower(key) IN (${names.map((name) => `lower(${quoteText(name)})`).join(', ')}) ORDER BY key`;
}

/** A noncharacter, which marks a number that has been put in quotes. */
const MARK = '\ufdd0';

/** DuckDB reads a fraction as a double. In a record with more digits than one holds, numbers are quoted first. */
function quoteLongNumbers(json: string): string {
  const tokens = `regexp_extract_all(${json}, '(?s)"(?:[^"\\\\]|\\\\.)*"|-?\\d[\\d.eE+-]*|[^"\\d-]+|.')`;
  const quoted = `CASE WHEN length(token) > 16 AND regexp_full_match(token, '-?\\d+\\.\\d+(?:[eE][+-]?\\d+)?') THEN '"${MARK}' || token || '"' ELSE token END`;
  // The first pattern starts with a fixed character, which makes it several times quicker than the second.
  return `CASE WHEN NOT regexp_matches(${json}, '\\.\\d+\\s*[,}\\]eE]') THEN ${json}
    WHEN regexp_matches(${json}, '[:,\\[]\\s*-?[\\d.]{17}') THEN list_aggregate(list_transform(${tokens}, lambda token: ${quoted}), 'string_agg', '')
    ELSE ${json} END`;
}

function unquoteLongNumbers(text: string): string {
  return `CASE WHEN contains(${text}, '${MARK}') THEN regexp_replace(${text}, '"${MARK}([\\d.eE+-]{17,})"|^${MARK}([\\d.eE+-]{17,})$', '\\1\\2', 'g') ELSE ${text} END`;
}

/** The fault of a record that spells a field in a way that `keys` lacks. The batch must then be read again. */
export const RESPELLED = 'respelled';

/**
 * Fields match columns by name, ignoring case; an exact spelling wins. `keys` are the spellings to look for, and only
 * a record that leaves a column empty is searched for others. `json` is NULL for bytes that are not UTF-8.
 */
export function jsonRecords(
  source: string,
  keys: readonly string[],
  names: readonly string[],
  columns: readonly Column[],
): Records {
  const spellings = names.map((name) =>
    keys
      .filter((key) => key.toLowerCase() === name.toLowerCase())
      .sort((a, b) => Number(b === name) - Number(a === name)),
  );
  const list = (some: readonly string[]): string => `[${some.map(quoteText).join(', ')}]`;
  const has = (some: readonly string[]): string => `list_has_any(json_keys(json), ${list(some)})`;
  const parts = `TRY(json_extract_string(exact, [${keys.map(jsonPointer).join(', ')}]))`;
  const filled = columns.map((_, i) => `t${i} IS NOT NULL`);
  const fields = columns.map((column, i) => {
    const own = spellings[i] ?? [];
    const texts = own.map((key) =>
      column.type === 'JSON'
        ? `TRY(${jsonPart('exact', jsonPointer(key), readType('JSON'))})`
        : `parts[${keys.indexOf(key) + 1}]`,
    );
    return {
      text: `coalesce(${texts.join(', ')})`,
      absent: `CASE WHEN parts IS NOT NULL AND t${i} IS NULL THEN NOT ${has(own)} END`,
    };
  });
  const texts = fields.map((field, i) => `${field.text} AS t${i}`).join(', ');
  return {
    query: `SELECT *, ${texts} FROM (SELECT *, ${parts} AS parts FROM (SELECT json, ${quoteLongNumbers('json')} AS exact FROM (${source})))`,
    fields: fields.map((field, i) => ({ sql: unquoteLongNumbers(`t${i}`), absent: field.absent })),
    raw: 'json',
    fault: `CASE WHEN json IS NULL THEN 'the record is not valid UTF-8'
      WHEN parts IS NULL THEN CASE WHEN json = '' THEN 'the record is empty'
        WHEN starts_with(json, chr(0)) THEN 'the record starts with a zero byte, as schema registry framing does, and is not JSON'
        ELSE 'the record is not valid JSON' END
      WHEN ${filled.join(' AND ')} THEN NULL
      WHEN list_has_any(list_transform(json_keys(json), lambda key: CASE WHEN NOT list_contains(${list(keys)}, key) THEN lower(key) END),
        list_transform(${list(names)}, lambda key: lower(key))) THEN '${RESPELLED}'
      WHEN ${filled.join(' OR ')} THEN NULL
      WHEN json_type(json) <> 'OBJECT' THEN 'the record is not a JSON object'
      WHEN NOT ${has(keys)} THEN 'no field of the record matches a column' END`,
  };
}
