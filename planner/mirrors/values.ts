/** SQL that reads PostgreSQL's own output exactly. A value that its column cannot hold fails the statement. */

import { quoteName, quoteText, raise } from '../../parser/quote.ts';
import {
  displayType,
  engineType,
  isDecimal,
  isPadded,
  JSONB,
  JSONB_FIELD,
  PLAIN_DECIMAL,
  PLAIN_NUMERIC,
} from '../../parser/syntax/types.ts';
import type { Column } from '../../storage/catalog/objects.ts';
import { isTooDeep } from '../../storage/layout/jsonb.ts';
import { arrayTextAsJson, isArrayText } from '../postgres/casts/array-casts.ts';
import { dimensions, leafType } from '../postgres/values/dimensions.ts';

const CONTROLS = Object.entries({ b: 8, t: 9, n: 10, v: 11, f: 12, r: 13 });
const SHOWN_CHARACTERS = 60;

/** Undoes the escapes that COPY writes. PostgreSQL's text never has NUL, so that stands in for a backslash meanwhile. */
function unescaped(field: string): string {
  const plain = CONTROLS.reduce(
    (text, [letter, code]) => `replace(${text}, '\\${letter}', chr(${code}))`,
    String.raw`replace(${field}, '\\', chr(0))`,
  );
  return String.raw`CASE WHEN contains(${field}, '\') THEN replace(${plain}, chr(0), '\') ELSE ${field} END`;
}

function dated(text: string, type: 'DATE' | 'TIMESTAMP'): string {
  const beforeChrist = String.raw`regexp_replace(${text}, '^(\S+)(.*) BC$', '\1 (BC)\2')`;
  return `TRY_CAST(CASE WHEN ends_with(${text}, 'BC') THEN ${beforeChrist} ELSE ${text} END AS ${type})`;
}

/** Reads the style `postgres`, such as `-1 years -2 mons +3 days -04:05:06.7`, field by field. */
function interval(text: string): string {
  const part = (pattern: string): string => `coalesce(TRY_CAST(regexp_extract(${text}, '${pattern}', 1) AS BIGINT), 0)`;
  const count = (unit: string): string => part(String.raw`(-?\d+) ${unit}`);
  const seconds = `(${part(String.raw`(\d+):`)} * 60 + ${part(String.raw`:(\d+):`)}) * 60 + ${part(String.raw`:\d+:(\d+)`)}`;
  const fraction = String.raw`CAST(rpad(regexp_extract(${text}, '\.(\d+)', 1), 6, '0') AS BIGINT)`;
  const sign = String.raw`CASE WHEN regexp_matches(${text}, '-\d+:') THEN -1 ELSE 1 END`;
  return `CASE WHEN NOT ends_with(${text}, 'infinity') THEN TRY(to_months(CAST(${count('year')} * 12 + ${count('mon')} AS INTEGER))
    + to_days(CAST(${count('day')} AS INTEGER)) + to_microseconds(((${seconds}) * 1000000 + ${fraction}) * ${sign})) END`;
}

/** For a type that lacks some of PostgreSQL's values, SQL that gives NULL for those. Undefined for any other type. */
function partial(text: string, type: string): string | undefined {
  const plain = `TRY_CAST(${text} AS ${type})`;
  switch (type) {
    case PLAIN_DECIMAL:
      return String.raw`CASE WHEN NOT regexp_matches(${text}, '\.\d{${PLAIN_NUMERIC.scale}}0*[1-9]') THEN ${plain} END`;
    case 'DATE':
    case 'TIMESTAMP':
      return dated(text, type);
    // The source prints in UTC, and a count of microseconds spares the calendar's slow arithmetic.
    case 'TIMESTAMPTZ':
      return `CASE WHEN ends_with(${text}, 'infinity') THEN ${plain} ELSE make_timestamptz(epoch_us(${dated(text, 'TIMESTAMP')})) END`;
    case 'INTERVAL':
      return interval(text);
    case 'JSON':
      return plain;
    case JSONB:
      return `CASE WHEN NOT ${isTooDeep(text)} THEN struct_pack(${quoteName(JSONB_FIELD)} := CAST(${text} AS JSON)) END`;
    default:
      return isDecimal(type) ? plain : undefined;
  }
}

function scalar(text: string, type: string, refusal: string): string {
  const value = partial(text, type);
  if (value) return `CASE WHEN ${text} IS NOT NULL THEN coalesce(${value}, ${refusal}) END`;
  if (type === 'BLOB') return `unhex(substr(${text}, 3))`;
  if (isPadded(type)) return `rtrim(${text}, ' ')`;
  return engineType(type) === 'VARCHAR' ? text : `CAST(${text} AS ${engineType(type)})`;
}

/** SQL for the text of a field of COPY's text format. `typedValue` takes that text. */
export function fieldText(field: string, { type }: Column): string {
  const mayHaveEscapes = dimensions(type) > 0 || [JSONB, 'JSON', 'BLOB', 'VARCHAR'].includes(engineType(type));
  return mayHaveEscapes ? unescaped(field) : field;
}

/** `text` is the name of a column, as it is repeated. `table` names the source's table in the error. */
export function typedValue(text: string, { name, type }: Column, table: string): string {
  const cause = `column "${name}" of ${table} has a value that the type ${displayType(type)} cannot hold here: "`;
  const refusal = (value: string): string =>
    raise('invalid_text_representation', `${quoteText(cause)} || left(${value}, ${SHOWN_CHARACTERS}) || '"'`);
  const [count, leaf] = [dimensions(type), leafType(type)];
  if (count === 0) return scalar(text, type, refusal(text));
  const elements = (list: string, depth: number): string =>
    depth === count
      ? scalar(list, leaf, refusal(list))
      : `list_transform(${list}, lambda e${depth}: ${elements(`e${depth}`, depth + 1)})`;
  const texts = `CAST(CAST(${arrayTextAsJson(text)} AS JSON) AS VARCHAR${'[]'.repeat(count)})`;
  return `CASE WHEN ${isArrayText(text, count)} THEN ${elements(texts, 0)} WHEN ${text} IS NOT NULL THEN ${refusal(text)} END`;
}
