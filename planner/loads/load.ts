/**
 * The one loader's first half. Records are converted into a temporary table, where each row is either good or carries
 * its fault. That needs no transaction.
 */
import { present } from '../../parser/error.ts';
import { quoteText } from '../../parser/quote.ts';
import { displayType, readType } from '../../parser/types.ts';
import { columnName, columnNames } from '../../storage/layout.ts';
import type { Column, Format } from '../../storage/objects.ts';
import { type Steps, stage } from '../steps.ts';
import { adviceFor, confirmsCast, convert, isOneOf } from './conversions.ts';
import { type Field, isText, NO_ROW, type Records } from './records.ts';

/** What records are converted into: a table's columns, or those that a query reads. */
export interface Shape {
  readonly columns: readonly Column[];
  /** The columns that the input fills, and the input's name for each. */
  readonly filled: readonly Column[];
  readonly names: readonly string[];
  /** How many of those the input is expected to have. The rest were added to the table later. */
  readonly expected: number;
  /** By column id, the SQL of the value that it takes when the input gives none. */
  readonly defaults: ReadonlyMap<number, string>;
  /** Conditions over the physical columns, each with the reason for a row that fails it. */
  readonly conditions?: readonly { readonly sql: string; readonly reason: string }[];
  /** Set where a row that converts may yet be rejected. */
  readonly keepsRaw: boolean;
}

export interface Converted {
  /** A table, or a query in brackets, of the shape's columns, `part`, `column_name`, `reason` and `raw`. */
  readonly name: string;
  readonly skip: number;
  /** Set if the table has a column `record`. A record may then have any number of rows. */
  readonly numbered?: boolean;
  /** By part, how many rows are good and how many records are not. */
  readonly counts: ReadonlyMap<number, { readonly good: number; readonly bad: number }>;
  /** The fields that no column takes, and how many records have each. */
  readonly unknown: ReadonlyMap<string, number>;
}

/** Starts the reason for a line that is not a record, and so cannot be replayed. */
export const MALFORMED = 'malformed CSV: ';
const SHOWN_CHARACTERS = 80;
const MAX_UNKNOWN_FIELDS = 10_000;

/** A field's text once the options for blanks and NULLs are applied. The CSV reader has seen to unquoted NULLs. */
function prepared({ sql, form }: Field, format: Format): string {
  if (form !== 'text' || format.type === 'parquet') return sql;
  const stated = format.type !== 'csv' || format.dialect || format.trim ? (format.nullTexts ?? []) : [];
  const text = format.trim ? `trim(${sql}, ${quoteText(' \t')})` : sql;
  const nulls = [...stated, ...(format.emptyIsNull ? [''] : [])];
  return nulls.length > 0 ? `CASE WHEN NOT ${isOneOf(text, nulls)} THEN ${text} END` : text;
}

/** Whether a text that gave no value stood for one. In CSV, some can only mean NULL. */
function isMeant(input: string, { form }: Field, type: string, format: Format): string {
  const spellsNull = form === 'text' && format.type === 'csv' && !isText(type);
  return spellsNull
    ? `${input} IS NOT NULL AND NOT ${isOneOf(`trim(${input})`, ['', 'NULL', 'null', '\\N'])}`
    : `${input} IS NOT NULL`;
}

/** The converted rows that meet a condition, each with its `place` in the table and its `record`: its number in its part. */
export function numberedRows({ name, skip, numbered }: Converted, condition: string): string {
  const chosen = `SELECT *, rowid AS place FROM ${name} WHERE ${condition}`;
  // A temporary table keeps the input's order and is never checkpointed, so its rowids count the records.
  return numbered
    ? chosen
    : `SELECT * EXCLUDE (start), place - start + ${1 + skip} AS record FROM (${chosen}) JOIN (SELECT part, min(rowid) AS start FROM ${name} GROUP BY part) USING (part)`;
}

function* summarize(name: string, { others }: Records): Steps<Pick<Converted, 'counts' | 'unknown'>> {
  const rows =
    yield `SELECT part, count(*) - count(reason) AS good, count(nullif(reason, ${NO_ROW})) AS bad, ${others ? 'count(nullif(len(others), 0))' : '0'} AS others
    FROM ${name} GROUP BY part`;
  const unknown = rows.some((row) => Number(row.others) > 0)
    ? yield `SELECT field, count(*) AS records FROM (SELECT unnest(others) AS field FROM ${name} WHERE reason IS NULL OR NOT (reason = ${NO_ROW} OR starts_with(reason, '${MALFORMED}')))
        WHERE field IS NOT NULL AND NOT contains(field, chr(0)) GROUP BY 1 ORDER BY 2 DESC, 1 LIMIT ${MAX_UNKNOWN_FIELDS}`
    : [];
  return {
    counts: new Map(rows.map((row) => [Number(row.part), { good: Number(row.good), bad: Number(row.bad) }])),
    unknown: new Map(unknown.map((row) => [String(row.field), Number(row.records)])),
  };
}

export function* convertRecords(
  { columns, filled, defaults, keepsRaw, conditions = [] }: Shape,
  records: Records,
  format: Format,
  tempName: () => string,
): Steps<Converted> {
  const inputs: string[] = [];
  const casts: string[] = [];
  const values: string[] = [];
  const checks = [
    { test: 'unreadable IS NOT NULL', column: records.numbered ? 'fault_column' : 'NULL', reason: 'unreadable' },
  ];
  for (const each of columns) {
    const field = records.fields[filled.indexOf(each)];
    const [input, value, column] = [`in${each.id}`, columnName(each), quoteText(each.name)];
    const fallback = present(defaults.get(each.id));
    if (field) {
      const reading = field.form === 'text' ? format : { epochUnit: format.epochUnit, dialect: format.dialect };
      // Postgres's COPY runs in the session's zone, which a plain timestamp must not pass through.
      const isTyped =
        field.form === 'value' || field.form === 'exact' || (format.postgres && /^TIMESTAMP(_\w+)?$/.test(each.type));
      const strict =
        field.form === 'exact'
          ? input
          : isTyped
            ? `TRY_CAST(${input} AS ${each.type})`
            : convert(input, readType(each.type), reading);
      const confirmed = isTyped ? undefined : confirmsCast(input, `cast${each.id}`, each.type, reading);
      const converted = confirmed
        ? `CASE WHEN ${confirmed} THEN cast${each.id} WHEN ${input} IS NOT NULL THEN ${strict} END`
        : strict;
      if (confirmed) casts.push(`, TRY_CAST(${input} AS ${each.type}) AS cast${each.id}`);
      const advice = isTyped ? "''" : adviceFor(input, each.type, reading);
      const shown = `replace(left(CAST(${input} AS VARCHAR), ${SHOWN_CHARACTERS}), chr(0), '\\0')`;
      inputs.push(`${prepared(field, format)} AS ${input}`);
      values.push(
        `${field.absent && each.default ? `CASE WHEN ${field.absent} THEN ${fallback} ELSE ${converted} END` : converted} AS ${value}`,
      );
      if (converted !== input)
        checks.push({
          test: `CASE WHEN ${value} IS NULL THEN ${isMeant(input, field, each.type, format)} END`,
          column,
          reason: `${quoteText(`invalid input for type ${displayType(each.type)}: "`)} || ${shown} || '"' || ${advice}`,
        });
    } else values.push(`${fallback} AS ${value}`);
    if (each.notNull && !each.numbering)
      checks.push({ test: `${value} IS NULL`, column, reason: "'null value violates not-null constraint'" });
  }
  for (const { sql, reason } of conditions)
    checks.push({
      test: `NOT (${sql})`,
      column: 'NULL',
      reason: quoteText(reason),
    });
  const byFault = (part: 'column' | 'reason'): string =>
    `CAST(CASE WHEN fault IS NOT NULL THEN CASE fault ${checks.map((check, i) => `WHEN ${i} THEN ${check[part]}`).join(' ')} END END AS VARCHAR)`;
  const isInfallible = records.place !== undefined && checks.length === 1 && !keepsRaw;
  const more = [
    ...(isInfallible ? [`${records.place} AS rowid`] : []),
    ...(records.numbered ? ['record'] : []),
    ...(records.others ? [`${records.others} AS others`] : []),
  ];
  const query = `SELECT ${[columnNames(columns), ...more].join(', ')}, CAST(part AS INTEGER) AS part, ${byFault('column')} AS column_name, ${byFault('reason')} AS reason,
       CAST(${keepsRaw ? records.raw : `CASE WHEN fault IS NOT NULL THEN ${records.raw} END`} AS VARCHAR) AS raw
     FROM (SELECT *, CASE ${checks.map(({ test }, i) => `WHEN ${test} THEN ${i}`).join(' ')} END AS fault
       FROM (SELECT *, ${values.join(', ')}
         FROM (SELECT *${casts.join('')}
           FROM (SELECT *, ${[`CAST(${records.fault} AS VARCHAR) AS unreadable`, ...inputs].join(', ')} FROM (${records.query})))))`;
  const name = isInfallible ? `(${query})` : (yield* stage(tempName, query)).name;
  return { name, numbered: records.numbered, skip: records.skip ?? 0, ...(yield* summarize(name, records)) };
}
