/** JSON records. Each is parsed once for all of its fields, and again only if it has a number that a double would round. */

import { quoteText } from '../../parser/quote.ts';
import { digitsOf, isDecimal, isFloat, isInteger, JSONB, readType } from '../../parser/syntax/types.ts';
import type { Column } from '../../storage/catalog/objects.ts';
import { JSON_STRING, unmarked } from '../../storage/layout/jsonb.ts';
import { roundingOf } from '../writes/columns.ts';
import { markedNumbers } from './json-numbers.ts';
import { jsonPart, keepsSpelling } from './nested.ts';
import type { Records } from './records.ts';
import { shown, textList, when } from './text-sql.ts';

/** Functions that recurse on JSON could exhaust the stack on much deeper values. */
const MAX_DEPTH = 500;

function jsonPointer(key: string): string {
  return quoteText(`/${key.replaceAll('~', '~0').replaceAll('/', '~1')}`);
}

/** Whether a field's text, which has been through a double if it is a number, may differ in a way that its column keeps. */
function mayBeAltered(text: string, column: Column): string | undefined {
  const { type, inferred } = column;
  if (['BOOLEAN', 'DATE', 'TIME', 'UUID'].includes(type) || (isFloat(type) && !inferred)) return undefined;
  const { whole = Infinity, scale = 0 } = (isDecimal(type) && digitsOf(type)) || {};
  if (whole + scale <= 15 && roundingOf(column) === 'all')
    return `strlen(${text}) - instr(${text}, '.') > ${scale} AND contains(${text}, '.')`;
  if (isInteger(type)) return `contains(${text}, '.')`;
  const isRespelled = `NOT contains(${text}, ':') AND (contains(${text}, '.') OR contains(${text}, 'e') OR ${text} = '0')`;
  // A cast that fails is slow, so only a text that starts as a number does is tried.
  return `CASE WHEN ${text} >= ':' THEN starts_with(${text}, '[') OR starts_with(${text}, '{')
    WHEN ${text} >= '0' OR starts_with(${text}, '-') THEN ${when(isRespelled, `TRY_CAST(${text} AS DOUBLE) IS NOT NULL`)} END`;
}

/** Whether JSON nests too deeply. Cheap tests come first, so only a record with hundreds of brackets is measured. */
function isTooDeep(json: string): string {
  const brackets = `translate(regexp_replace(${json}, '(?s)${JSON_STRING}|[^"\\[\\]{}]+', '', 'g'), '{}', '[]')`;
  const steps = `list_transform(regexp_extract_all(replace(replace(${brackets}, '][', ''), '][', ''), '\\[+|\\]+'), lambda run: [CASE WHEN run[1] = '[' THEN 1 ELSE -1 END * strlen(run), 0])`;
  return `CASE WHEN strlen(${json}) > ${2 * MAX_DEPTH} THEN CASE WHEN strlen(${json}) - strlen(replace(replace(${json}, '[', ''), '{', '')) > ${MAX_DEPTH}
    THEN list_reduce(list_prepend([0, 0], ${steps}), lambda sum, step: [sum[1] + step[1], greatest(sum[2], sum[1] + step[1])])[2] > ${MAX_DEPTH} END END`;
}

const TOO_DEEP = quoteText(`the record nests more than ${MAX_DEPTH} levels deep, the limit`);

const UNREADABLE = `WHEN flaw IS NOT NULL THEN flaw WHEN json IS NULL THEN 'the record is not valid UTF-8' WHEN json = '' THEN 'the record is empty'
  WHEN ${isTooDeep('json')} THEN ${TOO_DEEP}`;

/** Why a record is not JSON that can be stored, or NULL. */
export const JSON_FAULT = `CASE ${UNREADABLE} WHEN NOT json_valid(json) THEN 'the record is not valid JSON' END`;

/** Reads each record whole, into a single column. */
export function wholeJsonRecords(source: string): Records {
  return { query: source, fields: [{ sql: 'json', form: 'standard text' }], raw: 'json', fault: JSON_FAULT };
}

/** How the keys of records fill columns. */
interface JsonFields {
  readonly columns: readonly Column[];
  /** For each column, the keys that fill it. The first is its own name. */
  readonly spellings: readonly (readonly string[])[];
  /** Whether a column's own name wins over another spelling in the same record. If not, the record is faulty. */
  readonly prefersOwnName: boolean;
  /** Set to validate records before parsing them. TRY costs nothing until a record fails, but then is slow. */
  readonly expectsFaults: boolean;
}

/** For records that give one column two values: the WHEN cases that reject them, and the keys that are ignored. */
function clashes({ spellings, prefersOwnName }: JsonFields): { faults: string[]; losers: string[] } {
  const keys = spellings.flat();
  const part = (key: string): string => `parts[${keys.indexOf(key) + 1}]`;
  const shared = spellings.filter((some) => some.length > 1);
  return {
    faults: shared.map((some) => {
      const given = some.map((key) => when(`${part(key)} IS NOT NULL`, shown(quoteText(key))));
      return `WHEN ${prefersOwnName ? `${part(some[0] ?? '')} IS NULL AND ` : ''}list_unique([${some.map(part)}]) > 1
        THEN 'the fields ' || concat_ws(' and ', ${given}) || ' would fill the same column; declare a column for each, under its exact name'`;
    }),
    losers: shared.flatMap(([own = '', ...others]) =>
      others.map((key) => when(`${part(key)} <> ${part(own)}`, quoteText(key))),
    ),
  };
}

/** `source` gives `part`, `json` and `flaw`, which is a reason or NULL. `json` is NULL for bytes that are not UTF-8. */
export function jsonRecords(source: string, fields: JsonFields): Records {
  const { columns, spellings, expectsFaults } = fields;
  const keys = spellings.flat();
  // A CASE guards the extractions, since DuckDB lifts an expression that occurs twice out of a TRY.
  const text = (column: Column, i: number, json: string, extracted?: string): string => {
    const texts = (spellings[i] ?? []).map((key) =>
      column.type === 'JSON' || column.type === JSONB || !extracted
        ? when('parts IS NOT NULL', jsonPart(json, jsonPointer(key), readType(column.type)))
        : `${extracted}[${keys.indexOf(key) + 1}]`,
    );
    return `coalesce(${texts.join(', ')})`;
  };
  const doubts = columns.map((column, i) => mayBeAltered(`t${i}`, column));
  const any = (tests: readonly (string | undefined)[]): string => tests.filter(Boolean).join(' OR ') || 'false';
  const exact = when(
    any(doubts),
    markedNumbers('json', any(doubts.filter((_, i) => keepsSpelling(columns[i]?.type ?? '')))),
  );
  const written = (column: Column, i: number): string => {
    const own = unmarked(text(column, i, 'exact'));
    // A short number is the same either way, and an integer column takes 100.0 but not 1e2.
    return `CASE WHEN exact IS NULL THEN t${i} ${isInteger(column.type) ? `WHEN strlen(${own}) <= 16 THEN t${i} ` : ''}ELSE ${own} END`;
  };
  const filled = columns.map((_, i) => `t${i} IS NOT NULL`);
  const parts = `json_extract_string(json, [${keys.map(jsonPointer).join(', ')}])`;
  // A record that fills every column, and has fewer commas than there are columns, has no other field.
  const keysIfNeeded = `CASE WHEN ${filled.join(' AND ')} AND json NOT LIKE '${'%,'.repeat(columns.length)}%' THEN NULL WHEN parts IS NOT NULL THEN json_keys(json) END`;
  const hasMore = `len(keys) > ${filled.map((test) => `CAST(${test} AS INTEGER)`).join(' + ')}`;
  const whose = (test: string): string =>
    `list_filter(keys, lambda key: list_position(${textList(keys)}, key) IS ${test})`;
  const repeatsKey = when(
    hasMore,
    when('list_unique(keys) < len(keys)', `list_unique(${whose('NOT NULL')}) < len(${whose('NOT NULL')})`),
  );
  const { faults, losers } = clashes(fields);
  return {
    query: `SELECT *, ${exact} AS exact, ${keysIfNeeded} AS keys FROM (SELECT *, ${columns.map((column, i) => `${text(column, i, 'json', 'parts')} AS t${i}`).join(', ')}
      FROM (SELECT *, ${expectsFaults ? when('json_valid(json)', parts) : `TRY(${parts})`} AS parts FROM (${source})))`,
    fields: columns.map((column, i) => ({
      sql: doubts[i] ? written(column, i) : `t${i}`,
      form: 'text',
      absent: when(`t${i} IS NULL`, `NOT list_has_any(keys, ${textList(spellings[i] ?? [])})`),
    })),
    raw: 'json',
    fault: `CASE ${UNREADABLE} WHEN parts IS NULL THEN 'the record is not valid JSON' WHEN keys IS NULL THEN NULL ${faults.join(' ')}
      WHEN ${repeatsKey} THEN 'the record has the same field twice'
      WHEN ${filled.join(' OR ')} THEN NULL
      WHEN json_type(json) <> 'OBJECT' THEN 'the record is not a JSON object'
      WHEN NOT list_has_any(keys, ${textList(keys)}) THEN 'no field of the record matches a column' END`,
    others: when(
      'keys IS NOT NULL',
      when(hasMore, losers.length > 0 ? `list_concat(${whose('NULL')}, [${losers}])` : whose('NULL')),
    ),
    keys: { sql: when('keys IS NOT NULL', when(`NOT (${filled.join(' AND ')})`, 'keys')), spellings },
  };
}
