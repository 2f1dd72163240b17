/** Splits a JSON file into the text of its records. Nothing is parsed here, so no number loses a digit. */
import { quoteText } from '../../parser/quote.ts';

const MAX_RECORD_BYTES = 16 * 2 ** 20;

export function isJsonLines(head: string): boolean {
  const text = head.trimStart();
  return (
    !text.startsWith('[') &&
    text.split(/[\r\n]+/, 3).some((line) => line.startsWith('{') && line.trimEnd().endsWith('}'))
  );
}

/**
 * A query of one column, `json`, for a file with a record on each line. It uses the CSV reader, as the JSON reader
 * cannot hand over a broken line. The separator is a control character, which valid JSON never holds bare.
 */
export function jsonLinesScan(path: string): string {
  return `SELECT concat_ws(chr(1), json, more) AS json
    FROM read_csv(${quoteText(path)}, columns = {'json': 'VARCHAR', 'more': 'VARCHAR'}, auto_detect = false, header = false,
      delim = ${quoteText('\x01')}, quote = '', escape = '', null_padding = true, force_not_null = ['json'], hive_partitioning = false,
      compression = 'none', new_line = '\\n', max_line_size = ${MAX_RECORD_BYTES}, buffer_size = ${MAX_RECORD_BYTES + 1})
    WHERE trim(json, ${quoteText(' \t')}) <> '' OR more IS NOT NULL`;
}

/** The same for one top-level array, or for values that span lines. Any fault in it fails the whole file. */
export function jsonDocumentScan(path: string, head: string): string {
  const layout = head.trimStart().startsWith('[') ? 'array' : 'unstructured';
  return `SELECT CAST(json AS VARCHAR) AS json FROM read_json_objects(${quoteText(path)}, format = '${layout}',
    compression = 'uncompressed', hive_partitioning = false, maximum_object_size = ${MAX_RECORD_BYTES})`;
}
