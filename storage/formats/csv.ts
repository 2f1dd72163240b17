/** Works out a CSV file's layout from its first rows, and gives the SQL that reads it with nothing left to guess. */
import { quoteText } from '../../parser/quote.ts';
import type { Format } from '../objects.ts';
import { badFile, HEAD_BYTES } from './staging.ts';

export interface CsvLayout {
  readonly separator: string;
  readonly quote: string;
  readonly escape: string;
  /** Lines before the first data row. */
  readonly skip: number;
  /** For each of the file's columns, the index of the wanted name that it fills, if any. */
  readonly columns: readonly (number | undefined)[];
}

const SEPARATORS = [',', '\t', ';', '|'];
const MAX_LINE_BYTES = 16 * 2 ** 20;

function splitLine(line: string, separator: string, quote: string): string[] {
  const fields = [''];
  let quoted = false;
  for (let i = 0; i < line.length; i++) {
    if (line[i] === quote && (quoted || !fields.at(-1)?.trim())) quoted = !quoted;
    else if (!quoted && line.startsWith(separator, i)) {
      fields.push('');
      i += separator.length - 1;
    } else fields[fields.length - 1] += line.charAt(i);
  }
  return fields;
}

/** `Order ID` and `order_id` name the same column. */
function spelling(name: string): string {
  return name
    .trim()
    .toLowerCase()
    .replace(/[\s_-]+/g, '_');
}

/**
 * For each of a file's column names, the index of the wanted name that it spells. A file may lack columns or have
 * extra ones, but not both: that is most likely a misspelling, and would drop a column without a word.
 */
export function matchByName(found: readonly string[], wanted: readonly string[]): (number | undefined)[] {
  const matches = found.map((name) => {
    const index = wanted.includes(name) ? wanted.indexOf(name) : wanted.map(spelling).indexOf(spelling(name));
    return index < 0 ? undefined : index;
  });
  const twice = found.find((_, i) => matches[i] !== undefined && matches.indexOf(matches[i]) < i);
  if (twice !== undefined) throw badFile(`the file has two columns named "${twice}"`);
  const unknown = found.filter((name, i) => matches[i] === undefined && name.trim());
  const unfilled = wanted.filter((_, i) => !matches.includes(i));
  if (unknown.length === 0 || unfilled.length === 0) return matches;
  throw badFile(
    `the file has ${unknown.map((name) => `"${name}"`).join(', ')} and lacks ${unfilled.map((name) => `"${name}"`).join(', ')}`,
    "List the columns to fill after the table's name, and the file's names for them after the volume's.",
  );
}

/** True only if the whole file is in view, cannot be read by the standard's rules, and loses no backslash by these. */
function needsBackslash(head: string, separator: string): boolean {
  if (!head.includes('\\"') || Buffer.byteLength(head) >= HEAD_BYTES - 4) return false;
  const end = `${separator.replace(/\W/g, '\\$&')}|[\\r\\n]|$`;
  const reads = (quoted: string): boolean =>
    head.replace(new RegExp(`(?:"(?:${quoted})*"|(?!")[^]*?)(?:${end})`, 'gy'), '') === '';
  return !reads('[^"]|""') && reads('[^"\\\\]|\\\\["\\\\]');
}

export function detectCsv(head: string, format: Format, wanted: readonly string[]): CsvLayout {
  const quote = format.quote ?? '"';
  const lines = head.split(/\r\n|\r|\n/, 100);
  const start = Math.max(
    0,
    lines.findIndex((line) => line.trim()),
  );
  const names = new Set(wanted.map(spelling));
  const candidates = (format.separator ? [format.separator] : SEPARATORS).map((separator) => {
    const fields = splitLine(lines[start] ?? '', separator, quote);
    return { separator, fields, named: fields.filter((field) => names.has(spelling(field))).length };
  });
  const fit = (c: (typeof candidates)[number]): number => c.named * 2 + Number(c.fields.length === wanted.length);
  const { separator, fields, named } = candidates.reduce((best, c) => (fit(c) > fit(best) ? c : best));
  const spellsNames = named * 2 > Math.min(fields.length, wanted.length);
  const header = format.header ?? spellsNames;
  const marks = {
    separator,
    quote,
    escape: format.escape ?? (quote === '"' && needsBackslash(head, separator) ? '\\' : quote),
    skip: start + Number(header),
  };
  const inOrder =
    fields.length === wanted.length &&
    fields.every((field, i) => !names.has(spelling(field)) || spelling(field) === spelling(wanted[i] ?? ''));
  const byPosition = !header || (format.header === true && inOrder);
  return { ...marks, columns: byPosition ? wanted.map((_, i) => i) : matchByName(fields, wanted) };
}

/** Reads every column as text, named `f0`, `f1`, ... Lines of the wrong shape go to the table `malformed`. */
export function csvScan(path: string, layout: CsvLayout, format: Format, malformed: string, scans: string): string {
  const columns = layout.columns.map((_, i) => `'f${i}': 'VARCHAR'`).join(', ');
  return `read_csv(${quoteText(path)}, columns = {${columns}}, auto_detect = false, header = false, skip = ${layout.skip},
    delim = ${quoteText(layout.separator)}, quote = ${quoteText(layout.quote)}, escape = ${quoteText(layout.escape)},
    nullstr = ${quoteText(format.nullText ?? '')}, allow_quoted_nulls = false, hive_partitioning = false, compression = 'none', new_line = '\\n',
    max_line_size = ${MAX_LINE_BYTES}, buffer_size = ${MAX_LINE_BYTES + 1},
    store_rejects = true, rejects_table = ${quoteText(malformed)}, rejects_scan = ${quoteText(scans)})`;
}
