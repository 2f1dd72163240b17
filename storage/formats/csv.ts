/** Works out a CSV file's layout from its first rows, and gives the SQL that reads it with nothing left to guess. */

import { quoteText } from '../../parser/quote.ts';
import type { Format } from '../catalog/objects.ts';
import { type CsvRow, type CsvSyntax, separatorDeclaredBy, splitRows } from './csv-rows.ts';
import type { CsvShape } from './csv-sifting.ts';
import { matchByName, nameFinder, type WantedFields } from './field-names.ts';
import { MAX_RECORD_BYTES } from './limits.ts';
import { METADATA_NAMES } from './path-fields.ts';
import type { FileHead } from './staging.ts';

export interface CsvLayout extends CsvShape {
  /** The names of the `name=value` folders in the file's path. */
  readonly folders?: readonly string[];
  /** Set if records span lines or are very long. One thread then reads it, as several would guess at row starts. */
  readonly isSerial?: boolean;
}

const SEPARATORS = [',', '\t', ';', '|'];
/** A header is looked for this far down. */
const TOP_ROWS = 20;
const VALUE = /^\s*[+-]?[.,]?\d[\d.,:/ TZ+-]*$/;

/** The indexes of the wanted names that a file need not have, as its path gives them. */
export function suppliedBy(folders: readonly string[] | undefined, wanted: WantedFields): number[] {
  const find = nameFinder(wanted);
  return [...METADATA_NAMES.map((name) => wanted.names.indexOf(name)), ...(folders ?? []).map(find)].flatMap((index) =>
    index === undefined || index < 0 ? [] : index,
  );
}

/** Returns the indexes of the names that a row fills by position. A short row skips the names that folders supply. */
function inOrder(
  cells: number,
  folders: readonly string[] | undefined,
  wanted: WantedFields,
): { all: number[]; least: number } {
  const without = (supplied: readonly number[]): { all: number[]; least: number } => {
    const all = [...wanted.names.keys()].filter((index) => !supplied.includes(index));
    return { all, least: all.filter((index) => index < wanted.expected).length };
  };
  const whole = without(suppliedBy([], wanted));
  return cells >= whole.least ? whole : without(suppliedBy(folders, wanted));
}

function filledCells(row: CsvRow | undefined): number {
  return row?.cells.filter((cell) => cell.trim()).length ?? 0;
}

/** Whether a row is a title: it is empty, shorter than the header, or only a phrase or a label and its value. */
function isTitle(row: CsvRow, header: CsvRow): boolean {
  const [filled, [first = '']] = [filledCells(row), row.cells];
  return (
    filled === 0 ||
    row.cells.length < header.cells.length ||
    (filled <= 2 && filled * 2 <= filledCells(header) && first.trim() !== '' && !VALUE.test(first))
  );
}

/** Without names to look for, a header is a row of distinct words above a column of numbers or dates. */
function looksLikeHeader({ cells }: CsvRow, below: readonly CsvRow[]): boolean {
  const isWords = cells.every((cell) => !VALUE.test(cell)) && new Set(cells).size === cells.length;
  const column = (i: number): string[] => below.map((row) => row.cells[i] ?? '').filter(Boolean);
  return (
    isWords && cells.some((cell, i) => cell && column(i).length > 0 && column(i).every((value) => VALUE.test(value)))
  );
}

/** Reads the top of the file with one separator, and scores how well the result fits. */
function reading(text: string, syntax: CsvSyntax, start: number, format: Format, wanted: WantedFields) {
  const { names, expected } = wanted;
  const all = splitRows(text, syntax, start + TOP_ROWS);
  const first = Math.max(
    start,
    all.findIndex((row, i) => i >= start && filledCells(row) > 0),
  );
  const rows = all.slice(first);
  const widths = rows.filter((row) => filledCells(row) > 0).map(({ cells }) => cells.length);
  // The last row in view may be cut short.
  const width = widths.at(-2) ?? widths[0] ?? 1;
  const find = nameFinder(wanted);
  const named = (row: CsvRow | undefined): number[] => row?.cells.flatMap((cell) => find(cell) ?? []) ?? [];
  const isFull = ({ cells }: CsvRow): boolean => cells.length === width;
  const isHeader = (row: CsvRow, i: number): boolean =>
    names.length > 0
      ? named(row).length * 2 > Math.min(filledCells(row), expected)
      : isFull(row) && looksLikeHeader(row, rows.slice(i + 1).filter(isFull));
  const found =
    format.header === false
      ? -1
      : rows.findIndex((row, i) => isHeader(row, i) && rows.slice(0, i).every((above) => isTitle(above, row)));
  const top = Math.max(0, found);
  // One known name makes a first row of words a header. Read as a record, it would put values in the wrong columns.
  const isNamed =
    found >= 0 || (named(rows[0]).length > 0 && rows[0]?.cells.every((cell) => !VALUE.test(cell)) === true);
  const topWidth = rows[top]?.cells.length;
  const steadiness =
    width < 2 || topWidth !== width
      ? 0
      : names.length > 0
        ? 1
        : 1 + Number(widths.slice(1, -1).every((each) => each === width)) + Number(isNamed);
  return {
    syntax,
    rows: rows.slice(top),
    skip: first + top,
    isNamed,
    fit: named(rows[top]).length * 4 + Number(topWidth === expected) * 2 + steadiness,
  };
}

/** With no wanted names, the file's columns are being inferred. */
export function detectCsv(
  { bytes }: FileHead,
  format: Format,
  wanted: WantedFields,
  folders?: readonly string[],
): CsvLayout {
  const text = bytes.toString();
  const quote = format.quote ?? '"';
  const declared = separatorDeclaredBy(text);
  const start = Math.max(format.skipLines ?? 0, declared ? 1 : 0);
  const stated = format.separator ?? declared;
  const present = SEPARATORS.filter((separator) => separator === ',' || text.includes(separator));
  const { least: expected } = inOrder(0, folders, wanted);
  const readings = (stated ? [stated] : present).map((separator) =>
    reading(text, { separator, quote, escape: format.escape ?? quote }, start, format, { ...wanted, expected }),
  );
  const best = readings.reduce((a, b) => (b.fit > a.fit ? b : a));
  const { rows, skip } = best;
  const hasHeader = format.header ?? (best.isNamed || format.dialect === 'dremio');
  // Some people type a space after each separator, in the header too.
  const isSpaced =
    !stated &&
    hasHeader &&
    rows.every(({ cells, quoted }) => cells.slice(1).every((cell, i) => cell.startsWith(' ') || quoted.has(i + 1))) &&
    rows[0]?.cells[1]?.startsWith(' ') === true;
  const syntax = { ...best.syntax, isSpaced };
  const cells = rows[0]?.cells ?? [''];
  const header = hasHeader ? cells.map((cell, i) => (isSpaced && i > 0 ? cell.replace(/^ /, '') : cell)) : undefined;
  const { all, least } = inOrder(cells.length, folders, wanted);
  const width = header || all.length === 0 ? cells.length : Math.min(Math.max(cells.length, least), all.length);
  return { ...syntax, skip: skip + Number(hasHeader), header, width, folders, declaredSeparator: declared };
}

/** For each of the file's columns, the index of the wanted name that it fills, if any. */
export function csvPositions(
  { header, width, folders }: Pick<CsvLayout, 'header' | 'width' | 'folders'>,
  format: Format,
  wanted: WantedFields,
): (number | undefined)[] {
  const [{ all, least }, find] = [inOrder(width, folders, wanted), nameFinder(wanted)];
  // Singdata's `header = true` only skips a row, so a file whose header has other names still loads in order.
  const isSkipped =
    format.header === true &&
    !format.dialect &&
    width >= least &&
    width <= all.length &&
    header?.every((name, i) => (find(name) ?? all[i]) === all[i]);
  return !header || isSkipped
    ? Array.from({ length: width }, (_, i) => all[i])
    : matchByName(header, wanted, suppliedBy(folders, wanted));
}

/** The unquoted texts that stand for NULL. */
export function nullTextsOf({ nullTexts, emptyIsNull = nullTexts === undefined }: Format): string[] {
  return [...new Set([...(nullTexts ?? []), ...(emptyIsNull ? [''] : [])])];
}

export function pathList(paths: readonly string[]): string {
  return `[${paths.map(quoteText).join(', ')}]`;
}

/** The reader loses the row at the end of each buffer unless the buffer divides evenly among its threads. */
export const LONG_LINES = `max_line_size = ${MAX_RECORD_BYTES}, buffer_size = ${2 * MAX_RECORD_BYTES}`;

/** Reads every column as text, named `f0`, `f1`, ... It fails on a line of the wrong shape. */
export function csvScan(paths: readonly string[], layout: CsvLayout, format: Format): string {
  const columns = Array.from({ length: layout.width }, (_, i) => `'f${i}': 'VARCHAR'`).join(', ');
  // DuckDB requires at least one NULL text, so the list always has a noncharacter that no file holds.
  const nulls = [...nullTextsOf(format), '\ufdd0'];
  return `read_csv(${pathList(paths)}, columns = {${columns}}, auto_detect = false, header = false, skip = ${layout.skip},
    delim = ${quoteText(layout.separator)}, quote = ${quoteText(layout.quote)}, escape = ${quoteText(layout.escape)},
    nullstr = ${pathList(nulls)}, allow_quoted_nulls = false, hive_partitioning = false, compression = 'none', new_line = '\\n'${layout.isSerial ? `, parallel = false, ${LONG_LINES}` : ''})`;
}
