/** Makes a fetched file ready to be read together with others of its layout. */

import type { Format } from '../objects.ts';
import { type CsvLayout, detectCsv, type WantedColumns } from './csv.ts';
import { siftCsv } from './csv-sifting.ts';
import { detectJson, type JsonLayout } from './json.ts';
import { unifyLineEnds } from './line-ends.ts';
import { asText, badFile, checkLines, type Head, readHead, unpack } from './staging.ts';

export type FileLayout =
  | ({ readonly type: 'csv' } & CsvLayout)
  | { readonly type: 'json'; readonly shape: JsonLayout }
  | { readonly type: 'parquet' };

const EXTENSIONS: Readonly<Record<string, FileLayout['type']>> = {
  csv: 'csv',
  tsv: 'csv',
  txt: 'csv',
  json: 'json',
  jsonl: 'json',
  ndjson: 'json',
  parquet: 'parquet',
};
const NO_MARKS = { separator: '', quote: '', escape: '' };

function typeOf(name: string, { bytes }: Head, stated: Format['type']): FileLayout['type'] {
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

/** `path` is the fetched copy of `file`, and is rewritten as needed. Unless `sifts`, a CSV file without quotes is taken to have no malformed line. */
export async function prepareFile(
  path: string,
  file: { readonly path: string; readonly size: number },
  format: Format,
  wanted: WantedColumns,
  sifts: boolean,
  signal?: AbortSignal,
): Promise<FileLayout> {
  const unpacked = format.postgres ? await readHead(path, file.size) : await unpack(path, file.size, format, signal);
  const type = format.postgres ? 'csv' : typeOf(file.path, unpacked, format.type);
  if (type === 'parquet') return { type };
  let text = await asText(path, unpacked, format, signal);
  if (type === 'json') {
    const shape = detectJson(text.head.bytes.toString(), format);
    if (shape === 'lines') checkLines(text.hasReturns ? await unifyLineEnds(path, NO_MARKS, undefined, signal) : text);
    return { type, shape };
  }
  const { lineEnd, separator = ',', quote = '"', escape: escaper = quote } = format;
  if (lineEnd) text = await unifyLineEnds(path, { separator, quote, escape: escaper }, lineEnd, signal);
  const layout: CsvLayout = format.postgres
    ? { separator, quote, escape: escaper, skip: Number(format.header), width: wanted.names.length }
    : detectCsv(text.head, format, wanted);
  if (layout.isSpaced || (text.hasReturns && !lineEnd)) text = await unifyLineEnds(path, layout, undefined, signal);
  checkLines(text);
  const sifted =
    sifts || text.hasQuotes || text.longestLine > 2 ** 20 ? await siftCsv(path, layout, text.head, signal) : undefined;
  return {
    type,
    ...layout,
    isSerial: sifted?.hasLongRecords ?? false,
  };
}
