/** Classifies a value by its notation, such as a decimal comma or a day-first date, and counts the notations. */
import { quoteText } from '../../parser/quote.ts';
import type { EpochUnit } from '../../storage/catalog/objects.ts';
import type { Steps } from '../relations/steps.ts';
import { looksLike } from './text-sql.ts';

/** A column, or a part of a nested one, whose values follow a convention that no option states. */
export interface ConventionSlot {
  readonly key: string;
  readonly kind: 'integer' | 'fraction' | 'date' | 'timestamp';
  /** SQL for a list of its texts in one record. */
  readonly texts: string;
}

/** How many values have each notation. */
export type NotationCounts = Readonly<Record<string, number | undefined>>;
/** The counts for each slot, and within it for each part of the input, in order. */
export type NotationSurvey = ReadonlyMap<ConventionSlot, ReadonlyMap<number, NotationCounts>>;

/** The digits that a count since 1970 has in each unit, from 2001 to 2286. They tell the unit if none is given. */
export const EPOCH_DIGITS: Readonly<Record<EpochUnit, number>> = { s: 10, ms: 13, us: 16, ns: 19 };
export const SPACES = "' \u00a0\u202f";
/** A number that is a thousand times as large under one decimal mark as under the other. */
export const UNCLEAR_NUMBER = String.raw`[+-]?[1-9]\d{0,2}[.,]\d{3}`;
export const NAMED_MONTHS: Readonly<Record<string, string>> = {
  '%d %b %Y': String.raw`\d\d? [a-zA-Z]{3,9} \d{4}`,
  '%d-%b-%Y': String.raw`\d\d?-[a-zA-Z]{3,9}-\d{4}`,
  '%b %d, %Y': String.raw`[a-zA-Z]{3,9} \d\d?, \d{4}`,
};

export function groupedDigits(groupMarks: string): string {
  return String.raw`[+-]?[1-9]\d{0,2}(?:[${groupMarks}${SPACES}]\d{3})+`;
}

/** A number's notation. `point` and `comma` allow only that decimal mark. `grouped` adds thousands separators. */
export function numberNotation(text: string, isInteger = false): string {
  const is = (pattern: string): string => looksLike(text, pattern);
  const cases = Object.entries({ point: ['.', ','], comma: [',', '.'] }).map(([name, [mark, other = '']]) =>
    isInteger
      ? `WHEN ${is(groupedDigits(other))} THEN 'grouped ${name}'`
      : `WHEN ${is(String.raw`[+-]?\d*[${mark}]\d+(?:[eE][+-]?\d+)?`)} THEN '${name}'
         WHEN ${is(String.raw`${groupedDigits(other)}(?:[${mark}]\d*)?`)} THEN 'grouped ${name}'`,
  );
  return `CASE WHEN ${is(UNCLEAR_NUMBER)} THEN 'unclear' WHEN ${is(groupedDigits(''))} THEN 'spaced' ${cases.join(' ')} END`;
}

/** The first two numbers of a date that ends in its year, and the mark between them. */
function dateParts(text: string): { a: string; b: string; mark: string } {
  const part = (index: number): string =>
    String.raw`regexp_extract(${text}, '^\s*(\d\d?)([./-])(\d\d?)[./-]\d{4}', ${index})`;
  return { a: `TRY_CAST(${part(1)} AS INTEGER)`, mark: part(2), b: `TRY_CAST(${part(3)} AS INTEGER)` };
}

/** Whether a date is another day with its day and month exchanged. */
export function isUnclearDate(text: string): string {
  const { a, b } = dateParts(text);
  return `(${a} <> ${b} AND greatest(${a}, ${b}) <= 12)`;
}

/** A date's notation: the only pattern that reads it, or just its separator if day and month could be swapped. */
export function dateNotation(text: string): string {
  const { a, b, mark } = dateParts(text);
  const named = Object.entries(NAMED_MONTHS).map(
    ([pattern, shape]) => String.raw`WHEN regexp_matches(${text}, '^\s*${shape}') THEN '${pattern}'`,
  );
  return `CASE WHEN least(${a}, ${b}) BETWEEN 1 AND 12 AND greatest(${a}, ${b}) <= 31 THEN
    CASE WHEN ${a} > 12 THEN concat_ws(${mark}, '%d', '%m', '%Y') WHEN ${b} > 12 THEN concat_ws(${mark}, '%m', '%d', '%Y') ELSE ${mark} END
    ${named.join(' ')} END`;
}

function epochNotation(text: string): string {
  const cases = Object.entries(EPOCH_DIGITS).map(
    ([unit, digits]) => `WHEN ${looksLike(text, `\\d{${digits}}(?:\\.\\d+)?`)} THEN '${unit}'`,
  );
  return `CASE ${cases.join(' ')} END`;
}

const NOTATIONS: Readonly<Record<ConventionSlot['kind'], string>> = {
  integer: numberNotation('text', true),
  fraction: numberNotation('text'),
  date: dateNotation('text'),
  timestamp: `coalesce(${epochNotation('text')}, ${dateNotation('text')})`,
};

/** Whether a text may be one that a convention would read. */
export function mayNeedConvention(text: string): string {
  const pattern = String.raw`\d[.,${SPACES}]\d|^\s*[+-]?[.,]\d|\d[/-]\d{4}|[a-zA-Z]{3}[ -]\d|\d{10}`;
  return `regexp_matches(${text}, ${quoteText(pattern)})`;
}

export function pooled(all: Iterable<NotationCounts>): NotationCounts {
  const sums: Record<string, number> = {};
  for (const counts of all)
    for (const [sign, count = 0] of Object.entries(counts)) sums[sign] = (sums[sign] ?? 0) + count;
  return sums;
}

/** Counts each slot's notations. `records` is a query of `part` and of whatever the slots' texts read. */
export function* survey(slots: readonly ConventionSlot[], records: string): Steps<NotationSurvey> {
  const kinds = [...new Set(slots.map(({ kind }) => kind))];
  const sign = `CASE kind ${kinds.map((kind, i) => `WHEN ${i} THEN ${NOTATIONS[kind]}`).join(' ')} END`;
  const rows = yield `SELECT slot, part, ${sign} AS sign, count(*) AS n FROM (
    SELECT slot, kind, part, unnest(texts) AS text FROM (
      SELECT part, unnest(range(${slots.length})) AS slot, unnest([${slots.map(({ kind }) => kinds.indexOf(kind))}]) AS kind,
        unnest([${slots.map(({ texts }) => texts)}]) AS texts FROM (${records})))
    WHERE ${mayNeedConvention('text')} GROUP BY ALL ORDER BY part`;
  const found = slots.map((slot) => [slot, new Map<number, NotationCounts>()] as const);
  for (const { slot, part, sign, n } of rows) {
    const parts = found[Number(slot)]?.[1];
    if (sign !== null) parts?.set(Number(part), { ...parts.get(Number(part)), [String(sign)]: Number(n) });
  }
  return new Map(found);
}
