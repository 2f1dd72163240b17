/** Strict conversions from input text. Each gives NULL for text that it cannot convert faithfully, and never fails. */
import { quoteName, quoteText } from '../../parser/quote.ts';
import {
  FREE_NUMERIC,
  isExact,
  isInteger,
  JSONB,
  JSONB_FIELD,
  printType,
  readType,
  type SqlType,
} from '../../parser/types.ts';
import type { EpochUnit, Format } from '../../storage/objects.ts';
import { jsonbOfText } from '../postgres/jsonb.ts';

const MICROSECONDS: Readonly<Record<EpochUnit, string>> = { s: '* 1000000', ms: '* 1000', us: '', ns: '* 0.001' };
/** With no unit given, the number of digits tells it, for the years 2001 to 2286. */
const EPOCH_DIGITS: Readonly<Record<EpochUnit, number>> = { s: 10, ms: 13, us: 16, ns: 19 };

function when(condition: string, value: string): string {
  return `CASE WHEN ${condition} THEN ${value} END`;
}

/** The engine makes a join of a longer IN list or list_contains, and runs it for every row, whatever CASE stands around it. */
export function isOneOf(text: string, words: readonly string[]): string {
  return `(list_position([${words.map(quoteText).join(', ')}], ${text}) > 0 IS TRUE)`;
}

function looksLike(text: string, pattern: string): string {
  return `regexp_full_match(${text}, ${quoteText(`\\s*(?:${pattern})\\s*`)})`;
}

/** DuckDB would read 03/04/05 as a day in the year 3. */
function startsWithYear(text: string): string {
  return `regexp_matches(${text}, '^\\s*(?:\\d{4,6}[-/]\\d|-?infinity)')`;
}

/** What the patterns make of the text. strptime would read 3/4/26 as a day in the year 26. */
function patterned(text: string, patterns: readonly string[]): string {
  const read = (some: readonly string[]): string[] =>
    some.length > 0 ? [`try_strptime(trim(${text}), [${some.map(quoteText).join(', ')}])`] : [];
  const [zoned, plain] = [true, false].map((wanted) => patterns.filter((pattern) => /%[zZ]/.test(pattern) === wanted));
  const value = `coalesce(${[...read(zoned ?? []), ...read(plain ?? [])].map((each) => `CAST(${each} AS TIMESTAMPTZ)`).join(', ')})`;
  return when(`regexp_matches(${text}, '\\d') AND ${value} >= '1000-01-01'`, value);
}

/** A moment, as a TIMESTAMPTZ. A zone in the text is applied; a cast to TIMESTAMP would drop it. */
function instant(text: string, { epochUnit: unit, timeZone, timestampFormat, evidentDates }: Format): string {
  const units = unit ? [unit] : (Object.keys(EPOCH_DIGITS) as EpochUnit[]);
  const epochs = units.map((each) => {
    const pattern = `${unit ? '-?\\d+' : `\\d{${EPOCH_DIGITS[each]}}`}(?:\\.\\d+)?`;
    return `WHEN ${looksLike(text, pattern)} THEN TRY(make_timestamptz(CAST(trunc(CAST(${text} AS DECIMAL(28,6)) ${MICROSECONDS[each]}) AS BIGINT)))`;
  });
  const hasZone = `regexp_matches(${text}, ':\\d\\d(?:\\.\\d+)?\\s*(?:[+-]\\d|[a-zA-Z])') AND NOT regexp_matches(${text}, '(?i)\\d\\s*[ap]m\\s*$')`;
  const local = (value: string): string =>
    timeZone
      ? `CASE WHEN ${hasZone} THEN ${value} ELSE timezone(${quoteText(timeZone)}, CAST(${value} AS TIMESTAMP)) END`
      : value;
  if (timestampFormat) return local(patterned(text, timestampFormat));
  const otherwise = evidentDates ? ` ELSE ${local(patterned(text, evidentDates))}` : '';
  return `CASE WHEN ${startsWithYear(text)} THEN ${local(`TRY_CAST(${text} AS TIMESTAMPTZ)`)} ${epochs.join(' ')}${otherwise} END`;
}

/** A number under a decimal mark, respelled in the standard way. One that the mark rules out becomes NULL. */
function standardNumber(text: string, { decimalMark: mark, doubtsPoints }: Format): string {
  if (!mark) return text;
  const groups = `[${mark === '.' ? ',' : doubtsPoints ? '' : '.'}' \u00a0\u202f]`;
  const plain = `replace(regexp_replace(${text}, ${quoteText(groups)}, '', 'g'), ',', '.')`;
  return `CASE WHEN ${looksLike(text, `[+-]?[1-9]\\d{0,2}(?:${groups}\\d{3})+(?:[${mark}]\\d*)?`)} THEN ${plain}
    ${mark === '.' ? `ELSE ${text}` : `WHEN NOT contains(${text}, '.') THEN replace(${text}, ',', '.')`} END`;
}

function numeric(text: string, name: string): string {
  const plain = `TRY_CAST(${text} AS ${name})`;
  // A long number that ends in .0 has been through a double, and may have lost digits.
  if (isInteger(name)) return when(looksLike(text, '[+-]?(?:\\d+(?:\\.00+)?|\\d{1,15}\\.0?)'), plain);
  if (!name.startsWith('DECIMAL'))
    return when(`isfinite(${plain}) OR ${looksLike(text, '(?i)[+-]?(?:inf|infinity|nan)')}`, plain);
  // A declared scale asks for rounding. Plain NUMERIC does not, so digits beyond what it holds are refused.
  if (name !== `DECIMAL(${FREE_NUMERIC.width},${FREE_NUMERIC.scale})`) return plain;
  const decimals = `strlen(rtrim(regexp_extract(${text}, '\\.(\\d*)', 1), '0')) - coalesce(TRY_CAST(regexp_extract(${text}, '[eE]([+-]?\\d+)', 1) AS BIGINT), 0)`;
  return when(
    `CASE WHEN regexp_matches(${text}, '\\.\\d{${FREE_NUMERIC.scale + 1}}|[eE]-') THEN ${decimals} <= ${FREE_NUMERIC.scale} ELSE true END`,
    plain,
  );
}

export function isNumeric(type: string): boolean {
  return isExact(type) || type === 'DOUBLE' || type === 'FLOAT';
}

function scalar(text: string, type: Extract<SqlType, { kind: 'scalar' }>, format: Format): string {
  const name = printType(type);
  const plain = `TRY_CAST(${text} AS ${name})`;
  if (isNumeric(name)) return numeric(standardNumber(text, format), name);
  switch (type.name) {
    case 'VARCHAR':
      return type.modifiers[0]
        ? when(`length(rtrim(${text})) <= ${type.modifiers[0]}`, `left(${text}, ${type.modifiers[0]})`)
        : text;
    case 'BOOLEAN':
      return `CASE WHEN ${isOneOf(`lower(trim(${text}))`, ['true', 't', 'yes', 'y', 'on', '1'])} THEN true
        WHEN ${isOneOf(`lower(trim(${text}))`, ['false', 'f', 'no', 'n', 'off', '0'])} THEN false END`;
    case 'TIME':
      if (format.timeFormat) return `CAST(CAST(${patterned(text, format.timeFormat)} AS TIMESTAMP) AS TIME)`;
      // The cast would ignore whatever follows, such as PM.
      return `CASE WHEN ${looksLike(text, '\\d\\d?:\\d\\d(?::\\d\\d(?:\\.\\d+)?)?')} THEN ${plain}
        ELSE CAST(try_strptime(trim(${text}), ['%I:%M %p', '%I:%M:%S %p']) AS TIME) END`;
    case 'DATE': {
      const patterns = format.dateFormat ?? format.evidentDates;
      const read = patterns ? `CAST(${patterned(text, patterns)} AS DATE)` : 'NULL';
      // The cast would drop a time of day. A stated format that has one asks for that.
      const hasTime = `regexp_matches(${text}, '[ T]\\d*[1-9]\\d*:|:[\\d.]*[1-9]|(?i)pm')`;
      return format.dateFormat
        ? read
        : `CASE WHEN ${hasTime} THEN NULL WHEN ${startsWithYear(text)} THEN ${plain} ELSE ${read} END`;
    }
    case 'TIMESTAMPTZ':
      return instant(text, format);
    case 'TIMESTAMP':
    case 'TIMESTAMP_S':
    case 'TIMESTAMP_MS':
      // Going through the count of microseconds skips the calendar. Only infinity has none.
      return `TRY_CAST(coalesce(make_timestamp(epoch_us(${instant(text, format)})), ${when(`ends_with(${text}, 'infinity')`, `TRY_CAST(${text} AS TIMESTAMP)`)}) AS ${name})`;
    case JSONB:
      return jsonbOfText(`TRY_CAST(${text} AS JSON)`);
    case 'BLOB':
      return `CASE WHEN regexp_full_match(${text}, '\\\\x(?:[0-9a-fA-F]{2})*') THEN unhex(substr(${text}, 3)) ELSE encode(${text}) END`;
    default:
      return plain;
  }
}

/**
 * A cheap test that `value`, the engine's own cast of the text, is what `convert` would give. It holds for text in the
 * usual form, which is then spared the patterns.
 */
export function confirmsCast(text: string, value: string, type: string, format: Format): string | undefined {
  if (isInteger(type) || type === 'BOOLEAN') return `CAST(${value} AS VARCHAR) = ${text}`;
  if (type === 'DOUBLE' || type === 'FLOAT') return format.decimalMark ? undefined : `isfinite(${value})`;
  if (type === 'DATE') return format.dateFormat ? undefined : `CAST(${value} AS VARCHAR) = ${text}`;
  if (type !== 'TIMESTAMP' || format.timeZone || format.timestampFormat) return undefined;
  // The cast would drop an offset, or any word after the time, and takes "epoch" for a time.
  const unusual = ['%-%-%-%', '%+%', '%:% %'].map((pattern) => `${text} NOT LIKE '${pattern}'`).join(' AND ');
  return `${value} >= '1000-01-01' AND ${text} LIKE '%-%-%' AND ${unusual}`;
}

/** The reverse of `convert`: a value as the text that gives it back. */
export function asInput(value: string, type: string): string {
  if (type === JSONB) return `CAST((${value}).${quoteName(JSONB_FIELD)} AS VARCHAR)`;
  if (type === 'BLOB') return `'\\x' || lower(hex(${value}))`;
  return `CAST(${readType(type).kind === 'scalar' ? value : `to_json(${value})`} AS VARCHAR)`;
}

/** The text of a JSON value inside another, as `convert` wants it: a string unquoted, unless JSON is the target. */
export function jsonPart(json: string, path: string, type: SqlType): string {
  const isJson = type.kind === 'scalar' && (type.name === 'JSON' || type.name === JSONB);
  return isJson
    ? `nullif(CAST(json_extract(${json}, ${path}) AS VARCHAR), 'null')`
    : `json_extract_string(${json}, ${path})`;
}

export function jsonPointer(key: string): string {
  return quoteText(`/${key.replaceAll('~', '~0').replaceAll('/', '~1')}`);
}

/** Lists, maps and structs are given as JSON. One element that does not convert spoils the whole value. */
export function convert(text: string, type: SqlType, format: Format, depth = 0): string {
  const name = printType(type);
  const item = `item${depth}`;
  const shaped = (shape: string, faulty: string, value: string): string =>
    when(
      `TRY(json_type(${text})) = '${shape}'`,
      when(`NOT coalesce(${faulty}, false)`, `TRY_CAST(${value} AS ${name})`),
    );
  const part = (source: string, of: SqlType): { value: string; faulty: string } => {
    const value = convert(source, of, { ...format, decimalMark: undefined }, depth + 1);
    return { value, faulty: `(${source} IS NOT NULL AND ${value} IS NULL)` };
  };
  const each = (list: string, sql: string): string => `list_transform(${list}, lambda ${item}: ${sql})`;
  switch (type.kind) {
    case 'scalar':
      return scalar(text, type, format);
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
export function adviceFor(text: string, type: string, { dialect, dateFormat, timestampFormat }: Format): string {
  const give = (ours: string, dremio: string, value: string): string =>
    `give ${dialect ? `(${dremio} '${value}')` : `OPTIONS (${ours} = '${value}')`}`;
  const advice = (condition: string, words: string): string => `WHEN ${condition} THEN ${quoteText(`; ${words}`)}`;
  const cases = [
    advice(
      isOneOf(`upper(trim(${text}))`, ['NA', 'N/A', '#N/A', 'NONE', '-']),
      `if that stands for NULL, give ${dialect ? "NULL_IF ('NA')" : "nullValue = ('NA', '')"} or the like`,
    ),
  ];
  if (isNumeric(type))
    cases.push(
      advice(
        looksLike(text, "[+-]?[\\d.' ]*[,' ][\\d.,' ]*\\d|[+-]?\\d+\\.\\d{3}(?:\\.[\\d.]*)?"),
        `to say which mark starts the decimals, ${give('decimalSeparator', 'DECIMAL_SEPARATOR', ',')} or '.'`,
      ),
    );
  if (type === 'DATE' || type.startsWith('TIMESTAMP')) {
    const option =
      type === 'DATE'
        ? give('dateFormat', 'DATE_FORMAT', 'DD/MM/YYYY')
        : give('timestampFormat', 'TIMESTAMP_FORMAT', 'DD/MM/YYYY HH24:MI');
    if (type === 'DATE' ? dateFormat : timestampFormat) return quoteText('; it does not match the format given');
    if (type !== 'DATE')
      cases.push(
        advice(
          looksLike(text, '-?\\d+(?:\\.\\d+)?'),
          `for a count since 1970, ${give('timestampUnit', 'TIMESTAMP_UNIT', 's')}, or ms, us or ns`,
        ),
      );
    cases.push(advice(`NOT ${startsWithYear(text)}`, `write dates year first, or ${option} or the like`));
  }
  return `CASE ${cases.join(' ')} ELSE '' END`;
}
