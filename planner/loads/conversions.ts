/** Strict conversions from input text. Each gives NULL for text that it cannot convert faithfully, and never fails. */
import { quoteName, quoteText } from '../../parser/quote.ts';
import { FREE_NUMERIC, isInteger, printType, type SqlType } from '../../parser/types.ts';
import type { EpochUnit } from '../../storage/objects.ts';

const MICROSECONDS: Readonly<Record<EpochUnit, string>> = { s: '* 1000000', ms: '* 1000', us: '', ns: '* 0.001' };
/** With no unit given, the number of digits tells it, for the years 2001 to 2286. */
const EPOCH_DIGITS: Readonly<Record<EpochUnit, number>> = { s: 10, ms: 13, us: 16, ns: 19 };

function when(condition: string, value: string): string {
  return `CASE WHEN ${condition} THEN ${value} END`;
}

function looksLike(text: string, pattern: string): string {
  return `regexp_full_match(${text}, ${quoteText(`\\s*(?:${pattern})\\s*`)})`;
}

/** DuckDB would read 03/04/05 as a day in the year 3. */
function startsWithYear(text: string): string {
  return `regexp_matches(${text}, '^\\s*(?:\\d{4,6}[-/]\\d|-?infinity)')`;
}

/** Microseconds since 1970. A zone in the text is applied; a cast to TIMESTAMP would drop it. */
function instant(text: string, unit: EpochUnit | undefined): string {
  const units = unit ? [unit] : (Object.keys(EPOCH_DIGITS) as EpochUnit[]);
  const epochs = units.map((each) => {
    const pattern = `${unit ? '-?\\d+' : `\\d{${EPOCH_DIGITS[each]}}`}(?:\\.\\d+)?`;
    return `WHEN ${looksLike(text, pattern)} THEN TRY(make_timestamptz(CAST(trunc(CAST(${text} AS DECIMAL(28,6)) ${MICROSECONDS[each]}) AS BIGINT)))`;
  });
  return `CASE WHEN ${startsWithYear(text)} THEN TRY_CAST(${text} AS TIMESTAMPTZ) ${epochs.join(' ')} END`;
}

function scalar(text: string, type: Extract<SqlType, { kind: 'scalar' }>, unit: EpochUnit | undefined): string {
  const name = printType(type);
  const plain = `TRY_CAST(${text} AS ${name})`;
  // A long number that ends in .0 has been through a double, and may have lost digits.
  if (isInteger(name)) return when(looksLike(text, '[+-]?(?:\\d+(?:\\.00+)?|\\d{1,15}\\.0?)'), plain);
  switch (type.name) {
    case 'VARCHAR':
      return type.modifiers[0]
        ? when(`length(rtrim(${text})) <= ${type.modifiers[0]}`, `left(${text}, ${type.modifiers[0]})`)
        : text;
    case 'BOOLEAN':
      return `CASE WHEN lower(trim(${text})) IN ('true', 't', 'yes', 'y', 'on', '1') THEN true
        WHEN lower(trim(${text})) IN ('false', 'f', 'no', 'n', 'off', '0') THEN false END`;
    case 'FLOAT':
    case 'DOUBLE':
      return when(`isfinite(${plain}) OR ${looksLike(text, '(?i)[+-]?(?:inf|infinity|nan)')}`, plain);
    case 'DECIMAL':
      // A declared scale asks for rounding. Plain NUMERIC does not, so digits beyond what it holds are refused.
      if (name !== `DECIMAL(${FREE_NUMERIC.width},${FREE_NUMERIC.scale})`) return plain;
      return when(`NOT regexp_matches(${text}, '\\.\\d{${FREE_NUMERIC.scale}}0*[1-9]\\d*\\s*$|[eE]-\\d\\d')`, plain);
    case 'TIME':
      // The cast would ignore whatever follows, such as PM.
      return when(looksLike(text, '\\d\\d?:\\d\\d(?::\\d\\d(?:\\.\\d+)?)?'), plain);
    case 'DATE':
      return when(startsWithYear(text), plain);
    case 'TIMESTAMPTZ':
      return instant(text, unit);
    case 'TIMESTAMP':
    case 'TIMESTAMP_S':
    case 'TIMESTAMP_MS':
      // Going through the count of microseconds skips the calendar. Only infinity has none.
      return `TRY_CAST(coalesce(make_timestamp(epoch_us(${instant(text, unit)})), ${when(`ends_with(${text}, 'infinity')`, `TRY_CAST(${text} AS TIMESTAMP)`)}) AS ${name})`;
    case 'BLOB':
      return `CASE WHEN regexp_full_match(${text}, '\\\\x(?:[0-9a-fA-F]{2})*') THEN unhex(substr(${text}, 3)) ELSE encode(${text}) END`;
    default:
      return plain;
  }
}

/** The text of a JSON value inside another, as `convert` wants it: a string unquoted, unless JSON is the target. */
export function jsonPart(json: string, path: string, type: SqlType): string {
  const isJson = type.kind === 'scalar' && type.name === 'JSON';
  return isJson
    ? `nullif(CAST(json_extract(${json}, ${path}) AS VARCHAR), 'null')`
    : `json_extract_string(${json}, ${path})`;
}

export function jsonPointer(key: string): string {
  return quoteText(`/${key.replaceAll('~', '~0').replaceAll('/', '~1')}`);
}

/** Lists, maps and structs are given as JSON. One element that does not convert spoils the whole value. */
export function convert(text: string, type: SqlType, unit: EpochUnit | undefined, depth = 0): string {
  const name = printType(type);
  const item = `item${depth}`;
  const shaped = (shape: string, faulty: string, value: string): string =>
    when(
      `TRY(json_type(${text})) = '${shape}'`,
      when(`NOT coalesce(${faulty}, false)`, `TRY_CAST(${value} AS ${name})`),
    );
  const part = (source: string, of: SqlType): { value: string; faulty: string } => {
    const value = convert(source, of, unit, depth + 1);
    return { value, faulty: `(${source} IS NOT NULL AND ${value} IS NULL)` };
  };
  const each = (list: string, sql: string): string => `list_transform(${list}, lambda ${item}: ${sql})`;
  switch (type.kind) {
    case 'scalar':
      return scalar(text, type, unit);
    case 'list': {
      const [items, element] = [
        `json_extract(${text}, '$[*]')`,
        part(jsonPart(item, "'$'", type.element), type.element),
      ];
      return shaped('ARRAY', `list_contains(${each(items, element.faulty)}, true)`, each(items, element.value));
    }
    case 'map': {
      const [keys, values] = [`json_keys(${text})`, `json_extract(${text}, '$.*')`];
      const [key, value] = [part(item, type.key), part(jsonPart(item, "'$'", type.value), type.value)];
      const faulty = `list_unique(${each(keys, key.value)}) < len(${keys}) OR list_contains(${each(values, value.faulty)}, true)`;
      return shaped('OBJECT', faulty, `map(${each(keys, key.value)}, ${each(values, value.value)})`);
    }
    case 'struct': {
      const fields = type.fields.map((field) => {
        const index = `list_position(${each(`json_keys(${text})`, `lower(${item})`)}, ${quoteText(field.name.toLowerCase())})`;
        return {
          name: field.name,
          ...part(jsonPart(`json_extract(${text}, '$.*')[${index}]`, "'$'", field.type), field.type),
        };
      });
      return shaped(
        'OBJECT',
        fields.map((f) => f.faulty).join(' OR '),
        `struct_pack(${fields.map((f) => `${quoteName(f.name)} := ${f.value}`).join(', ')})`,
      );
    }
    case 'union':
      return `TRY_CAST(${text} AS ${name})`;
  }
}

/** Advice to add to the reason for a value that did not convert, as SQL. */
export function adviceFor(text: string, type: string): string {
  if (!type.startsWith('TIMESTAMP') && type !== 'DATE') return "''";
  const epoch =
    type === 'DATE'
      ? ''
      : `WHEN ${looksLike(text, '-?[\\d.]+')} THEN '; for a count since 1970, give OPTIONS (timestampUnit = ''s''), or ms, us or ns'`;
  return `CASE WHEN ${startsWithYear(text)} THEN '' ${epoch} ELSE '; write dates year first, as in 2026-03-04' END`;
}
