/** Makes a fetched file ready to be read together with others of its layout. */

import type { Format } from '../catalog/objects.ts';
import { unpack } from './compression.ts';
import { type CsvLayout, detectCsv } from './csv.ts';
import { escapesByBackslash, siftCsv } from './csv-sifting.ts';
import type { WantedFields } from './field-names.ts';
import { detectJson, type JsonLayout } from './json.ts';
import { unifyLineEnds } from './line-ends.ts';
import { folderValues } from './path-fields.ts';
import { badFile, type FileHead, readHead } from './staging.ts';
import { asText, checkLines, type TextProfile } from './text.ts';

export type FileLayout = (
  | ({ readonly type: 'csv' } & CsvLayout)
  | { readonly type: 'json'; readonly shape: JsonLayout; readonly hasMarks?: boolean }
  | { readonly type: 'parquet' }
) & {
  /** The names of the `name=value` folders in the file's path. */
  readonly folders?: readonly string[];
  /** For the appended part of a file: how many lines stand before it. */
  readonly linesBefore?: number;
  /** For a file that may grow: the keys of the conventions that its values so far contradict. */
  readonly doubts?: readonly string[];
};

/** A file, or the part that was appended to one, and how to read it. */
export interface FileToStage {
  readonly url: string;
  readonly size: number;
  readonly format: Format;
  readonly wanted: WantedFields;
  /** Forces a search for malformed lines. Otherwise a CSV file without quotes is assumed to have none. */
  readonly sifts: boolean;
  /** For an appended part, which has no header of its own: the layout of the part before it. */
  readonly continues?: FileLayout;
}

const EXTENSIONS: Readonly<Record<string, FileLayout['type']>> = {
  csv: 'csv',
  tsv: 'csv',
  txt: 'csv',
  json: 'json',
  jsonl: 'json',
  ndjson: 'json',
  parquet: 'parquet',
};
const NO_SYNTAX = { separator: '', quote: '', escape: '' };

function typeOf(name: string, { bytes }: FileHead, stated: Format['type']): FileLayout['type'] {
  const extension = /\.(\w+)$/.exec(name.toLowerCase().replace(/\.(gz|zst|zstd|zlib)$/, ''))?.[1] ?? '';
  const isParquet = bytes.toString('latin1', 0, 4) === 'PAR1';
  const type =
    stated ?? (isParquet ? 'parquet' : Object.hasOwn(EXTENSIONS, extension) ? EXTENSIONS[extension] : undefined);
  if (type !== 'csv' && type !== 'json' && type !== 'parquet')
    throw badFile("the file's name does not tell its format", "Add FILE_FORMAT 'csv', 'json' or 'parquet'.");
  if (isParquet !== (type === 'parquet'))
    throw badFile(isParquet ? `the file is Parquet, not ${type.toUpperCase()}` : 'the file is not Parquet');
  return type;
}

async function csvLayout(
  path: string,
  { head, hasEscapedQuotes }: TextProfile,
  { format, wanted, continues }: FileToStage,
  folders: readonly string[] | undefined,
  signal?: AbortSignal,
): Promise<CsvLayout> {
  const { separator = ',', quote = '"' } = format;
  if (format.postgres)
    return { separator, quote, escape: quote, skip: Number(format.header), width: wanted.names.length };
  const under = (escaper?: string): CsvLayout =>
    continues?.type === 'csv'
      ? { ...continues, skip: 0, escape: escaper ?? continues.escape }
      : detectCsv(head, { ...format, escape: escaper }, wanted, folders);
  const layout = under(format.escape);
  const mayEscape = format.escape === undefined && quote === '"' && hasEscapedQuotes;
  return mayEscape && (await escapesByBackslash(path, layout, signal)) ? under('\\') : layout;
}

/** `path` is the fetched copy, and is rewritten as needed. */
export async function prepareFile(path: string, file: FileToStage, signal?: AbortSignal): Promise<FileLayout> {
  const { url, size, format, continues } = file;
  const unpacked = format.postgres ? await readHead(path, size) : await unpack(path, size, format, signal);
  const type = format.postgres ? 'csv' : typeOf(url, unpacked, format.type);
  const names = format.dialect === 'dremio' ? [] : [...folderValues(url).keys()];
  const origin = { folders: names.length > 0 ? names : undefined, linesBefore: continues?.linesBefore };
  if (type === 'parquet') return { type, ...origin };
  let text = await asText(path, unpacked, format, signal);
  if (type === 'json') {
    const shape = detectJson(text.head, format);
    // DuckDB takes an array that is cut off after a comma for a whole one.
    if (shape === 'array' && text.lastByte !== ']'.charCodeAt(0))
      throw badFile('Malformed JSON: the file is cut off, as its array is never closed');
    if (shape === 'lines') checkLines(text.hasReturns ? await unifyLineEnds(path, NO_SYNTAX, undefined, signal) : text);
    return { type, shape, hasMarks: text.hasMarks || undefined, ...origin };
  }
  const { lineEnd, separator = ',', quote = '"', escape: escaper = quote } = format;
  if (lineEnd) text = await unifyLineEnds(path, { separator, quote, escape: escaper }, lineEnd, signal);
  const layout = await csvLayout(path, text, file, origin.folders, signal);
  if (layout.isSpaced || (text.hasReturns && !lineEnd)) text = await unifyLineEnds(path, layout, undefined, signal);
  checkLines(text);
  const needsSifting =
    file.sifts ||
    text.hasQuotes ||
    text.longestLine > 2 ** 20 ||
    layout.startsMidLine ||
    layout.declaredSeparator !== undefined ||
    (text.hasMarks && !format.postgres);
  const sifted = needsSifting ? await siftCsv(path, layout, text.head, signal) : undefined;
  return { type, ...layout, isSerial: sifted?.hasLongRecords ?? false, ...origin };
}
