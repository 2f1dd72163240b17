/** Input as the one shape that the loader takes: a row for each record, with an expression for each field. */
import type { TypedColumn } from '../../parser/query.ts';
import { quoteText } from '../../parser/quote.ts';
import { isExact, isInteger, JSONB, readType } from '../../parser/types.ts';
import type { Column, Format } from '../../storage/objects.ts';
import { asInput } from './conversions.ts';

export interface Field {
  readonly sql: string;
  /** Text is read under the load's options, and standard text under none. A value is only cast, and an exact one not even that. */
  readonly form: 'text' | 'standard text' | 'value' | 'exact';
  /** True for a record that lacks the field, which then takes the column's default. */
  readonly absent?: string;
}

/** The fault of a record that is neither a row nor a reject, such as a blank line. */
export const NO_ROW = "''";

export interface Records {
  /** It has a column `part`: the index of the record's file. */
  readonly query: string;
  /** One for each column to fill; undefined where the input has none. */
  readonly fields: readonly (Field | undefined)[];
  /** The record as text, for a reject. */
  readonly raw: string;
  /** Why the record cannot be read at all, or NULL. */
  readonly fault: string;
  /** A list of the record's fields that no column takes, or NULL. */
  readonly others?: string;
  /** Set if the query also has the columns `record` and `fault_column`. Otherwise its rows are the records, in order. */
  readonly numbered?: boolean;
  /** The lines of a file before its first record. */
  readonly skip?: number;
  /** A number that differs for each record. If it is given and no record can be faulty, they are not copied, but read again. */
  readonly place?: string;
}

/** For each of the input's columns, the index of the column that it fills. */
export type Positions = readonly (number | undefined)[];

export function isText(type: string): boolean {
  return /^VARCHAR(\(\d+\))?$/.test(type);
}

function unfilled(names: readonly string[], positions: Positions): string | undefined {
  const items = names.flatMap((name, i) =>
    positions[i] === undefined
      ? [`CASE WHEN f${i} IS NOT NULL THEN ${quoteText(name.trim() || `(column ${i + 1})`)} END`]
      : [],
  );
  return items.length > 0 ? `[${items.join(', ')}]` : undefined;
}

/** `scan` gives text columns `f0`, `f1`, ... A rejected row is written out again with standard quotes. */
export function csvRecords(
  scan: string,
  { separator, header }: { separator: string; header?: readonly string[] },
  positions: Positions,
  columns: readonly Column[],
  { nullTexts, emptyIsNull = !nullTexts }: Format,
): Records {
  const names = positions.map((_, i) => `f${i}`);
  const nulls = [...(nullTexts ?? []), ...(emptyIsNull ? [''] : [])].map(quoteText);
  const special = (f: string): string =>
    [
      `contains(${f}, ${quoteText(separator)})`,
      `regexp_matches(${f}, '["\\r\\n]')`,
      ...nulls.map((text) => `${f} = ${text}`),
    ].join(' OR ');
  const cell = (f: string): string =>
    `CASE WHEN ${special(f)} THEN '"' || replace(${f}, '"', '""') || '"' ELSE coalesce(${f}, ${nulls.at(-1) ?? "''"}) END`;
  const isBlank = names.map((f) => (emptyIsNull ? `${f} IS NULL` : `${f} = ''`)).join(' AND ');
  // Files that were joined end to end have the header again.
  const isHeader =
    header && header.length > 1
      ? header.map((name, i) => `coalesce(f${i}, '') = ${quoteText(name)}`).join(' AND ')
      : 'false';
  return {
    query: `SELECT file_index AS part, * FROM ${scan}`,
    fields: columns.map((_, i) =>
      positions.includes(i) ? { sql: `f${positions.indexOf(i)}`, form: 'text' } : undefined,
    ),
    raw: `concat_ws(${quoteText(separator)}, ${names.map(cell).join(', ')})`,
    fault: `CASE WHEN ${isBlank} OR ${isHeader} THEN ${NO_ROW} END`,
    others: header && unfilled(header, positions),
  };
}

/** Whether a cast from one type to the other either fails or keeps the value. */
function castsExactly(from: string, to: string): boolean {
  const isMoment = (type: string): boolean => type === 'TIMESTAMP' || type === 'TIMESTAMPTZ';
  return from === to || (isInteger(from) && isExact(to)) || (isMoment(from) && isMoment(to));
}

/** A value of another type than its column's goes through its text, so that it meets the same strict rules. */
function typedField(name: string, from: string, to: string): Field {
  if (castsExactly(from, to)) return { sql: name, form: from === to ? 'exact' : 'value' };
  if (from === 'JSON' && to !== JSONB) return { sql: `json_extract_string(${name}, '$')`, form: 'text' };
  if (from === 'BLOB') return { sql: `coalesce(TRY(decode(${name})), ${asInput(name, from)})`, form: 'text' };
  return { sql: asInput(name, from), form: isText(from) ? 'text' : 'standard text' };
}

/** `query` gives `part`, and the columns `found` as `f0`, `f1`, ... */
export function typedRecords(
  query: string,
  found: readonly TypedColumn[],
  positions: Positions,
  columns: readonly Column[],
): Records {
  const json = ({ type }: TypedColumn, i: number): string =>
    readType(type).kind === 'scalar' && type !== 'JSON' ? asInput(`f${i}`, type) : `f${i}`;
  return {
    query,
    fields: columns.map((column, i) => {
      const source = found[positions.indexOf(i)];
      return source && typedField(`f${positions.indexOf(i)}`, source.type, column.type);
    }),
    raw: `CAST(json_object(${found.map((source, i) => `${quoteText(source.name)}, ${json(source, i)}`).join(', ')}) AS VARCHAR)`,
    fault: 'NULL',
    others: unfilled(
      found.map(({ name }) => name),
      positions,
    ),
  };
}
