/** What to tell the user about a value that did not convert. */
import { quoteText } from '../../parser/quote.ts';
import { isDecimal, isInteger, JSONB } from '../../parser/syntax/types.ts';
import { exceedsJsonb } from '../../storage/layout/jsonb.ts';
import { declarationFor } from '../expressions/numeral-sql.ts';
import { isLaxJson } from '../postgres/values/json-text.ts';
import { EXCESS } from '../postgres/values/jsonb.ts';
import { type Conversion, isBareCount } from './conversions.ts';
import { hasAbbreviation, hasNanoseconds, startsWithYear } from './instants.ts';
import { isCode, isNumeric, roundsInput, scaleOf } from './numbers.ts';
import { isOneOf, looksLike } from './text-sql.ts';

/** Pairs of a condition (false if it cannot apply to the column) and its advice, as SQL. The first match wins. */
type AdviceCases = readonly (readonly [condition: string | false, advice: string])[];

const QUERY = 'take it out with a query of the field as text, such as';

function give({ format }: Conversion, ours: string, dremio: string, value: string): string {
  return `give ${format.dialect ? `(${dremio} '${value}')` : `OPTIONS (${ours} = '${value}')`}`;
}

function aboutNumbers(text: string, type: string, conversion: Conversion): AdviceCases {
  const { format, rules, key, isInferred } = conversion;
  const sign = String.raw`regexp_extract(${text}, '\p{Sc}|%')`;
  const under = (from: string, to: string): string =>
    `${quoteText(`${QUERY} translate(field, '${from}`)} || ${sign} || ${quoteText(`', '${to}')`)}`;
  const removal = String.raw`CASE WHEN regexp_matches(${text}, ',\d\d?(?:\D|$)') THEN ${under('(,.) ', '-.')} ELSE ${under('(,) ', '-')} END`;
  const hasMarks = String.raw`[+-]?[\d.' ]*[,' ][\d.,' ]*\d`;
  const hasPoints =
    rules[key]?.decimalMark === ',' && !isInteger(type)
      ? String.raw`[+-]?\d*\.[\d.]+`
      : String.raw`[+-]?\d+\.\d{3}(?:\.[\d.]*)?`;
  return [
    [
      String.raw`regexp_matches(${text}, '\d') AND ${sign} <> ''`,
      `'a number cannot have the sign ' || ${sign} || ': ' || ${removal}`,
    ],
    [looksLike(text, String.raw`\([\d.,]+\)`), `'a number cannot have a bracket: ' || ${removal}`],
    [
      isInferred && isCode(text),
      "'it may be a code, and the type was only inferred: declare the column as text, or as a number'",
    ],
    [
      format.type === 'csv' && looksLike(text, `${hasMarks}|${hasPoints}`),
      quoteText(
        `to say which mark starts the decimals, ${give(conversion, 'decimalSeparator', 'DECIMAL_SEPARATOR', ',')} or '.'`,
      ),
    ],
    [format.type !== 'csv' && looksLike(text, hasMarks), `'it has a mark that is not standard: ' || ${removal}`],
    [
      isDecimal(type) && looksLike(text, String.raw`[+-]?\d*\.?\d+(?:[eE][+-]?\d+)?`),
      `'${isInferred ? 'the type was only inferred, and' : 'the column'} cannot keep it: declare it ' || ${declarationFor(text, scaleOf(type), roundsInput(type, conversion))}`,
    ],
  ];
}

function aboutDates(text: string, type: string, conversion: Conversion): AdviceCases {
  const { format, rules, key, isInferred } = conversion;
  const hasTime = type !== 'DATE';
  if (hasTime ? format.timestampFormat : format.dateFormat) return [['true', "'it does not match the format given'"]];
  const { epochUnit, doubted } = rules[key] ?? {};
  const pattern = hasTime
    ? give(conversion, 'timestampFormat', 'TIMESTAMP_FORMAT', 'DD/MM/YYYY HH24:MI')
    : give(conversion, 'dateFormat', 'DATE_FORMAT', 'DD/MM/YYYY');
  const others = epochUnit && !isInferred ? `the column's other values count in ${epochUnit}; ` : '';
  const order = Array.isArray(doubted) ? ", as the column's dates do not keep to one order of day and month" : '';
  return [
    [
      hasTime && looksLike(text, '-?\\d+(?:\\.\\d+)?'),
      quoteText(
        `${others}for a count since 1970, ${give(conversion, 'timestampUnit', 'TIMESTAMP_UNIT', 's')}, or ms, us or ns`,
      ),
    ],
    [hasTime && hasAbbreviation(text), "'its zone may be unknown: write an offset, or a name such as Europe/London'"],
    [
      hasTime && isInferred && hasNanoseconds(text),
      "'the type was only inferred, and keeps microseconds: declare it to have the rest dropped'",
    ],
    [`NOT ${startsWithYear(text)}`, quoteText(`write dates year first, or ${pattern} or the like${order}`)],
  ];
}

/** SQL for the advice to append to a reject's reason. It is empty, or starts with a semicolon. */
export function adviceFor(text: string, type: string, conversion: Conversion): string {
  const nulls = conversion.format.dialect ? "NULL_IF ('NA')" : "nullValue = ('NA', '')";
  const cases: AdviceCases = [
    [
      isOneOf(`upper(trim(${text}))`, ['NA', 'N/A', '#N/A', 'NONE', '-']),
      quoteText(`if that stands for NULL, give ${nulls} or the like`),
    ],
    ...(isNumeric(type) ? aboutNumbers(text, type, conversion) : []),
    ...(type === 'DATE' || type.startsWith('TIMESTAMP') ? aboutDates(text, type, conversion) : []),
    [
      type === 'INTERVAL' && isBareCount(text),
      "'a number has no unit: give it one with a query, such as to_milliseconds(field)'",
    ],
    [
      (type === 'JSON' || type === JSONB) && `json_valid(${text}) AND ${isLaxJson(text)}`,
      "'JSON has no NaN, Infinity or trailing comma: write such a number as a string, or load the field as text'",
    ],
    [type === JSONB && exceedsJsonb(text), `'${EXCESS}: load the field as json'`],
    [
      conversion.isInferred && 'true',
      "'the type was only inferred, and cannot keep this value: declare one that does'",
    ],
  ];
  return `coalesce('; ' || CASE ${cases.flatMap(([condition, advice]) => (condition ? `WHEN ${condition} THEN ${advice}` : [])).join(' ')} END, '')`;
}
