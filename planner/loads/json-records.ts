/** JSON records. Each is parsed once for all of its fields, and again only if it has a number that a double would round. */
import { quoteText } from '../../parser/quote.ts';
import { JSONB, readType } from '../../parser/types.ts';
import type { Column } from '../../storage/objects.ts';
import { jsonPart, jsonPointer } from './conversions.ts';
import type { Records } from './records.ts';

/** Functions that recurse on JSON could exhaust the stack on much deeper values. */
const MAX_DEPTH = 500;
/** A noncharacter, which marks a number that has been put in quotes. */
const MARK = '\ufdd0';
const STRING = '"(?:[^"\\\\]|\\\\.)*"';

function quoteLongNumbers(json: string): string {
  const tokens = `regexp_extract_all(${json}, '(?s)${STRING}|-?\\d[\\d.eE+-]*|[^"\\d-]+|.')`;
  const quoted = `CASE WHEN length(token) > 16 AND regexp_full_match(token, '-?\\d+\\.\\d+(?:[eE][+-]?\\d+)?') THEN '"${MARK}' || token || '"' ELSE token END`;
  return `list_aggregate(list_transform(${tokens}, lambda token: ${quoted}), 'string_agg', '')`;
}

function unquoteLongNumbers(text: string): string {
  return `regexp_replace(${text}, '"${MARK}([\\d.eE+-]{17,})"|^${MARK}([\\d.eE+-]{17,})$', '\\1\\2', 'g')`;
}

/** Whether a field's text may have lost digits that its column would keep. DuckDB reads every fraction as a double. */
function mayBeRounded(text: string, type: string): string | undefined {
  if (['DOUBLE', 'FLOAT', 'BOOLEAN', 'DATE', 'TIME', 'UUID'].includes(type)) return undefined;
  const [, width, scale] = /^DECIMAL\((\d+),(\d+)\)$/.exec(type) ?? [];
  if (Number(width) <= 15) return `strlen(${text}) - instr(${text}, '.') > ${scale} AND contains(${text}, '.')`;
  const isNumber = `${text} >= '-' AND ${text} < ':' AND NOT contains(${text}, ':')`;
  return `CASE WHEN contains(${text}, '.') THEN ${isNumber} OR starts_with(${text}, '[') OR starts_with(${text}, '{') END`;
}

/** The tests go from cheap to dear, and only a record with hundreds of brackets meets the last. */
function isTooDeep(json: string): string {
  const brackets = `translate(regexp_replace(${json}, '(?s)${STRING}|[^"\\[\\]{}]+', '', 'g'), '{}', '[]')`;
  const steps = `list_transform(regexp_extract_all(replace(replace(${brackets}, '][', ''), '][', ''), '\\[+|\\]+'), lambda run: [CASE WHEN run[1] = '[' THEN 1 ELSE -1 END * strlen(run), 0])`;
  return `CASE WHEN strlen(${json}) > ${2 * MAX_DEPTH} THEN CASE WHEN strlen(${json}) - strlen(replace(replace(${json}, '[', ''), '{', '')) > ${MAX_DEPTH}
    THEN list_reduce(list_prepend([0, 0], ${steps}), lambda sum, step: [sum[1] + step[1], greatest(sum[2], sum[1] + step[1])])[2] > ${MAX_DEPTH} END END`;
}

const TOO_DEEP = quoteText(`the record nests more than ${MAX_DEPTH} levels deep, the limit`);

const UNREADABLE = `WHEN flaw IS NOT NULL THEN flaw WHEN json IS NULL THEN 'the record is not valid UTF-8' WHEN json = '' THEN 'the record is empty'
  WHEN ${isTooDeep('json')} THEN ${TOO_DEEP}`;

/** Why a record is not JSON that can be stored, or NULL. */
export const JSON_FAULT = `CASE ${UNREADABLE} WHEN NOT json_valid(json) THEN 'the record is not valid JSON' END`;

/** Each record whole, for a single column. */
export function wholeJsonRecords(source: string): Records {
  return { query: source, fields: [{ sql: 'json', form: 'standard text' }], raw: 'json', fault: JSON_FAULT };
}

/**
 * `source` gives `part`, `json` and `flaw`, which is a reason or NULL. `json` is NULL for bytes that are not UTF-8.
 * `spellings` has, for each column, the keys that fill it, the first of them winning. TRY is free until a record
 * fails, and then slow for all around it, so with `expectsFaults` records are checked first.
 */
export function jsonRecords(
  source: string,
  spellings: readonly (readonly string[])[],
  columns: readonly Column[],
  expectsFaults: boolean,
): Records {
  const keys = spellings.flat();
  const list = (some: readonly string[]): string => `[${some.map(quoteText).join(', ')}]`;
  // TRY would not guard these: the engine lifts an expression that occurs twice out of it.
  const text = (column: Column, i: number, json: string, extracted?: string): string => {
    const texts = (spellings[i] ?? []).map((key) =>
      column.type === 'JSON' || column.type === JSONB || !extracted
        ? `CASE WHEN parts IS NOT NULL THEN ${jsonPart(json, jsonPointer(key), readType(column.type))} END`
        : `${extracted}[${keys.indexOf(key) + 1}]`,
    );
    return `coalesce(${texts.join(', ')})`;
  };
  const doubts = columns.map((column, i) => mayBeRounded(`t${i}`, column.type));
  const exact = `CASE WHEN ${doubts.filter(Boolean).join(' OR ') || 'false'} THEN CASE WHEN regexp_matches(json, '[:,\\[]\\s*-?[\\d.]{17}') THEN ${quoteLongNumbers('json')} END END`;
  const filled = columns.map((_, i) => `t${i} IS NOT NULL`);
  const parts = `json_extract_string(json, [${keys.map(jsonPointer).join(', ')}])`;
  // A record that fills every column, and has no comma to spare, has no other field.
  const keysIfNeeded = `CASE WHEN ${filled.join(' AND ')} AND json NOT LIKE '${'%,'.repeat(columns.length)}%' THEN NULL WHEN parts IS NOT NULL THEN json_keys(json) END`;
  return {
    query: `SELECT *, ${exact} AS exact, ${keysIfNeeded} AS keys FROM (SELECT *, ${columns.map((column, i) => `${text(column, i, 'json', 'parts')} AS t${i}`).join(', ')}
      FROM (SELECT *, ${expectsFaults ? `CASE WHEN json_valid(json) THEN ${parts} END` : `TRY(${parts})`} AS parts FROM (${source})))`,
    fields: columns.map((column, i) => ({
      sql: doubts[i]
        ? `CASE WHEN exact IS NULL THEN t${i} ELSE ${unquoteLongNumbers(text(column, i, 'exact'))} END`
        : `t${i}`,
      form: 'text',
      absent: `CASE WHEN t${i} IS NULL THEN NOT list_has_any(keys, ${list(spellings[i] ?? [])}) END`,
    })),
    raw: 'json',
    fault: `CASE ${UNREADABLE} WHEN parts IS NULL THEN 'the record is not valid JSON' WHEN ${filled.join(' OR ')} THEN NULL
      WHEN json_type(json) <> 'OBJECT' THEN 'the record is not a JSON object'
      WHEN NOT list_has_any(keys, ${list(keys)}) THEN 'no field of the record matches a column' END`,
    others: `CASE WHEN len(keys) > ${filled.map((test) => `CAST(${test} AS INTEGER)`).join(' + ')} THEN list_filter(keys, lambda key: NOT list_contains(${list(keys)}, key)) END`,
  };
}
